"""Spreads a scan over Dask: each task scans a run of pictures, and the caller merges them."""

import functools
import tempfile
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import _core
from ._inputs import RunOptions
from ._scan_request import ScanRequest, data_set

# Sending and merging a part costs about as much as a few pictures, and a lost one is done again.
MOST_PICTURES = 256
TASKS_PER_THREAD = 2


@dataclass(frozen=True, eq=False)
class _Recipe:
    """How a worker gets the model. Only a live model, whose file is gone, has `contents`."""

    path: str
    weights: str
    stand_ins: dict[str, str]
    name: str
    contents: bytes
    fingerprint: int
    token: str

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Recipe) and other.token == self.token


@functools.lru_cache(maxsize=1)
def _load(recipe: _Recipe) -> _core.Model:
    if not recipe.contents:
        return _core.Model.load(recipe.path, recipe.weights, recipe.stand_ins, "")
    with tempfile.TemporaryDirectory(prefix="cnnscope-") as folder:
        path = Path(folder, Path(recipe.path).name)
        path.write_bytes(recipe.contents)
        return _core.Model.load(path, "", recipe.stand_ins, recipe.name)


def scan_part(recipe: _Recipe, request: ScanRequest, files: list[tuple[str, str]]) -> bytes:
    paths, classes = zip(*files, strict=True)
    data, options = data_set(paths, classes), request.core_options()
    changed = (
        f"{recipe.path}: the file changed after the model was loaded, or a worker sees another. "
        "Put it and its weights back, or load the model again and restart the scan"
    )
    try:
        scanner = _core.Scanner(_load(recipe), data, options)
    except _core.Error as error:  # The caller has done the same with its own copy.
        raise _core.Error(f"{changed}. The worker met this: {error}") from None
    if scanner.result().fingerprint != recipe.fingerprint:
        raise _core.Error(changed)
    scanner.run(None)
    return scanner.result().encode()


def scan_on_dask(
    client: Any,
    model: _core.Model,
    scanner: _core.Scanner,
    request: ScanRequest,
    progress: Callable[[int, int], object] | None,
) -> None:
    scan = scanner.result()
    root, classes = scan.root, [*scan.classes(), ""]
    left = [
        (str(root / name), classes[label]) for name, label, done, _ in scan.pictures() if not done
    ]
    # A worker runs a task on each of its own threads.
    options: RunOptions = {"threads": 1, **request.options, "size": scan.size}
    if scan.predicts:  # Labels may be all that shows it, and their file stays here.
        options["task"] = "classes"
    request = replace(
        request,
        options=options,
        labels="",
        preprocessing=scan.preprocessing,
        pixels=scan.pixels,
        predicts=scan.predicts,
        follows_positions=scan.follows_positions,
    )
    # A task, unlike scattered data, is run again when its worker dies.
    origin = _core.model_origin(model)
    recipe = client.submit(_Recipe, *origin, scan.fingerprint, uuid.uuid4().hex, pure=False)
    running: deque[tuple[Any, int]] = deque()
    sent = 0
    try:
        while running or sent < len(left):
            # Only a few parts exist at once, so memory does not grow with the pictures.
            room = TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
            size = min(max(len(left) // (2 * room), 1), MOST_PICTURES)
            while len(running) < room and sent < len(left):
                files = left[sent : sent + size]
                sent += len(files)
                running.append((client.submit(scan_part, recipe, request, files, pure=False), sent))
            part, done = running.popleft()
            scanner.add(_core.Scan.decode(part.result()))
            if progress is not None:
                progress(done, len(left))
    finally:
        scanner.checkpoint()
        client.cancel([recipe, *(part for part, _ in running)])
