"""Every command and every format, on networks and pictures that no other benchmark has tuned for.

The share on one thread follows from the times on one and on two threads, by Amdahl's law. It also
counts what the two cores lose by sharing memory, so the true share is smaller.

usage: commands.py [commands | formats]...
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import CACHE, PROGRAM, ROOT, heading, row
from networks import exported, random_input
from PIL import Image
from scan import save_pictures

# A network, its photograph's size, and the number of pictures in its folder.
CASES = [("shufflenet_v2", (320, 240), 40), ("densenet121", (4000, 3000), 200)]
Job = tuple[str, list[object], Callable[[], Any]]


def milliseconds(*calls: Callable[[], Any], output: Path) -> list[float]:
    """The medians, with the calls taking turns. Each starts without the output of the last."""
    times: list[list[float]] = [[] for _ in calls]
    stop = time.perf_counter() + 1.5
    while len(times[0]) < 3 or time.perf_counter() < stop:
        for call, taken in zip(calls, times, strict=True):
            shutil.rmtree(output, ignore_errors=True)
            output.mkdir()
            begin = time.perf_counter()
            call()
            taken.append(time.perf_counter() - begin)
    return [1e3 * statistics.median(taken) for taken in times]


def program(*words: object) -> Callable[[], Any]:
    command = [str(word) for word in (PROGRAM, *words)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def live_viewer(path: Path, photo: Path) -> Callable[[], Any]:
    """From the command to the answer that holds every layer's thumbnails."""

    def start() -> None:
        command = [str(word) for word in (PROGRAM, "view", path, photo, "--no-browser")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            assert server.stdout
            address = server.stdout.readline().split()[-1].decode()
            urllib.request.urlopen(f"{address}run?run=0").read()
            server.kill()

    return start


def jobs(path: Path, photo: Path, folder: Path, out: Path) -> Iterator[Job]:
    """Each command's name and arguments, and the same from Python with the model loaded."""
    import cnnscope

    model = cnnscope.load(path)
    layer = list(model.run(photo))[20]
    png, page = out / "figure.png", out / "report.html"

    def draw_sheets() -> None:
        layers = model.run(photo)
        for number, name in enumerate(layers):
            layers.sheet(name).save(out / f"{number}.png")

    yield "summary", ["summary", path], model.summary
    yield "predict", ["predict", path, photo], lambda: model.predict(photo)
    yield "predict a folder", ["predict", path, folder], lambda: model.predict(folder)
    yield "maps", ["maps", path, photo, "-o", out], draw_sheets
    yield "dump", ["dump", path, photo, "-o", out / "layers.npz"], lambda: model.run(photo)
    yield "explain", ["explain", path, photo, "-o", png], lambda: model.explain(photo).save(png)
    yield (
        "invert",
        ["invert", path, photo, "--layer", layer, "-o", png],
        lambda: model.invert(photo, layer).save(png),
    )
    yield "view -o", ["view", path, photo, "-o", page], lambda: model.view(photo).save(page)
    yield "diff", ["diff", path, path, photo], lambda: cnnscope.diff(model, model, photo)
    yield "scan", ["scan", path, folder, "-o", out], lambda: model.scan(folder).write(out)


def time_commands(scratch: Path) -> None:
    out = scratch / "out"
    for name, size, pictures in CASES:
        (path,), photo = exported([name]), scratch / f"{name}.jpg"
        Image.open(ROOT / "examples/cat.jpg").resize(size).save(photo, quality=90)
        folder = save_pictures(scratch / name, pictures, (500, 375))
        title = f"{name}, a {size[0]}×{size[1]} photograph or {pictures} pictures (ms)"
        heading(title, "command", "program", "Python", "on one thread")
        for command, words, in_python in jobs(path, photo, folder, out):
            # `summary` runs nothing, and takes no thread count.
            threads = [[] if command == "summary" else ["--threads", n] for n in (1, 2)]
            calls = [program(*words, *option) for option in threads]
            one, two, python = milliseconds(*calls, in_python, output=out)
            row(command, two, python, f"{min(2 * two / one - 1, 1):.0%}")
        row("view, live", *milliseconds(live_viewer(path, photo), output=out), "", "")


def convert(folder: Path) -> None:
    sys.path.append(str(ROOT / "tests/python"))
    import tf_keras
    from tflite_support import converted

    model = tf_keras.applications.DenseNet121(weights=None)
    model.save(folder / "densenet121.h5")
    model.save(folder / "densenet121_saved_model")
    (folder / "densenet121.tflite").write_bytes(converted(model, [random_input((1, 224, 224, 3))]))


def time_formats(scratch: Path) -> None:
    import cnnscope

    paths = [CACHE / f"densenet121{end}" for end in (".h5", "_saved_model", ".tflite")]
    if not paths[-1].exists():
        code = "import commands; commands.convert(commands.CACHE)"
        subprocess.run(
            [sys.executable, "-c", code], cwd=Path(__file__).parent, check=True, capture_output=True
        )
    out, photo = scratch / "out", ROOT / "examples/cat.jpg"
    columns = ("summary", "predict", "maps", "explain", "view, live", "Python: load and predict")
    heading("DenseNet-121 in each format (ms)", "file", *columns)
    for path in (*exported(["densenet121"]), *exported(["densenet121"], ".pt2"), *paths):
        calls: list[Callable[[], Any]] = [
            program("summary", path),
            program("predict", path, photo),
            program("maps", path, photo, "-o", out),
            program("explain", path, photo, "-o", out / "why.png"),
            live_viewer(path, photo),
            partial(lambda file: cnnscope.load(file).predict(photo), path),
        ]
        row(path.name, *milliseconds(*calls, output=out))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[1:] or ["commands", "formats"]:
            {"commands": time_commands, "formats": time_formats}[part](Path(temporary))
