"""A scan of a network's activation layers beside PyTorch and ONNX Runtime, and its peak memory.

usage: scan.py [pass | memory]...
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from harness import PROGRAM, ROOT, THREADS, TORCH_PYTHON, check, heading, race, row, start
from networks import exported
from peers import scan_scripts
from PIL import Image

PICTURES = 64
CLASSES = 4


def save_pictures(folder: Path, count: int, size: tuple[int, int]) -> Path:
    """Random crops of the example photographs."""
    random = np.random.default_rng(0)
    photos = [Image.open(path).convert("RGB") for path in sorted(ROOT.glob("examples/*.jpg"))]
    for number in range(count):
        photo = photos[number % len(photos)]
        box = random.uniform([0, 0, 0.6, 0.6], [0.4, 0.4, 1, 1]) * (photo.size * 2)
        path = folder / f"class{number % CLASSES}" / f"{number:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        photo.resize(size, Image.BILINEAR, tuple(box)).save(path, quality=90)
    return folder


def ours(folder: Path, threads: int, path: Path) -> Callable[[], Any]:
    import cnnscope

    model = cnnscope.load(path)

    def scan() -> Any:
        layers = model.scan(folder, preprocess="unit", threads=threads).values()
        fields = {
            "mean": "mean",
            "variance": "variance",
            "sparsity": "sparsity",
            "top": "top_values",
        }
        return {
            name: np.concatenate([getattr(layer, field) for layer in layers])
            for name, field in fields.items()
        }

    return scan


with_torch = scan_scripts.with_torch
with_onnx_runtime = scan_scripts.with_onnx_runtime


def fastest(
    stack: ExitStack, python: str, function: str, settings: list[tuple[Any, ...]], *data: Any
) -> tuple[Any, tuple[Any, ...]]:
    """The peer at the best of its settings, each of which must agree with our result."""
    trial, expected = data
    peer = start(stack, python)
    times = {}
    for setting in settings:
        check(peer.set_up(function, trial, THREADS, *setting), expected, 2e-3)
        times[setting] = min(peer.time(0))
    return peer, min(times, key=times.__getitem__)


def time_the_pass(scratch: Path) -> None:
    heading(
        "The pass over 500×375 JPEG files (pictures a second)",
        "network",
        "cnnscope",
        "PyTorch",
        "ratio",
        "ONNX Runtime",
        "ratio",
    )
    # Training leaves more zeros to pass over.
    for model in exported(["resnet50", "resnet50_trained", "mobilenet_v2"]):
        own, *peers = times_of_pass(scratch, model).values()
        row(
            model.stem,
            PICTURES / own,
            *(cell for peer in peers for cell in (PICTURES / peer, peer / own)),
        )


def times_of_pass(scratch: Path, model: Path) -> dict[str, float]:
    # At the model's size the resizers cannot differ, so the results can be compared.
    trial = save_pictures(scratch / "trial", 16, (224, 224))
    photos = save_pictures(scratch / "photos", PICTURES, (500, 375))
    peers: dict[str, tuple[str, str, list[tuple[Any, ...]]]] = {
        "PyTorch": (
            TORCH_PYTHON,
            "scan.with_torch",
            [(batch, model, workers) for batch, workers in ((4, 0), (4, 1), (8, 0), (16, 1))],
        ),
        "ONNX Runtime": (
            sys.executable,
            "scan.with_onnx_runtime",
            [(batch, model, reduces) for batch in (1, 4) for reduces in (False, True)],
        ),
    }
    with ExitStack() as stack:
        contenders = {"cnnscope": start(stack)}
        expected = contenders["cnnscope"].set_up("scan.ours", trial, THREADS, model)
        contenders["cnnscope"].set_up("scan.ours", photos, THREADS, model)
        for name, (python, function, settings) in peers.items():
            contenders[name], best = fastest(stack, python, function, settings, trial, expected)
            contenders[name].set_up(function, photos, THREADS, *best)
        return race(contenders, rounds=7, seconds=0)


def measure_memory(scratch: Path) -> None:
    from jobs import peak_megabytes

    (model,) = exported(["resnet50"])
    heading("The whole command", "pictures", "seconds", "peak MB", "MB written")
    for count in (500, 5000):
        folder, out = (
            save_pictures(scratch / f"{count}", count, (500, 375)),
            scratch / f"out{count}",
        )
        begin = time.perf_counter()
        peak = peak_megabytes([PROGRAM, "scan", model, folder, "-o", out, "--threads", THREADS])
        written = sum(file.stat().st_size for file in out.iterdir()) / 2**20
        row(count, time.perf_counter() - begin, peak, written)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[1:] or ["pass", "memory"]:
            {"pass": time_the_pass, "memory": measure_memory}[part](Path(temporary))
