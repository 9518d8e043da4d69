"""Whole processes, from a model file and a photograph to a PNG for each layer.

usage: jobs.py [keras | onnx]...
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from harness import CACHE, PROGRAM, ROOT, THREADS, heading, race_commands, row
from networks import describe, exported, with_outputs
from PIL import Image

PHOTO = ROOT / "examples/cat.jpg"
PEERS = Path(__file__).parent / "peers"


def keras_file(name: str) -> Path:
    path = CACHE / f"{name}.keras"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        code = f"import keras_models; keras_models.benchmark_model({name!r}).save({str(path)!r})"
        subprocess.run(
            [sys.executable, "-c", code], cwd=ROOT / "tests/python", check=True, capture_output=True
        )
    return path


def maps(model: Path, folder: Path, *options: str) -> list[object]:
    return [
        PROGRAM,
        "maps",
        model,
        PHOTO,
        "-o",
        folder,
        "--threads",
        THREADS,
        "--preprocess",
        "unit",
        *options,
    ]


def compare_formats(networks: Iterable[Sequence[Path]]) -> None:
    """Each network's first file is ONNX, and the others are the same in other formats."""
    heading("maps, as a whole process", "file", "ms", "million values", "ns a value", "to ONNX")
    for paths in networks:
        with tempfile.TemporaryDirectory() as scratch:
            times = race_commands({p.name: maps(p, Path(scratch, p.name)) for p in paths})
            each = []
            for file, seconds in times.items():
                layers = json.loads(Path(scratch, file, "manifest.json").read_text())["layers"]
                values = sum(math.prod(layer["shape"]) for layer in layers if layer.get("file"))
                each.append(seconds / values * 1e9)
                row(file, seconds * 1e3, values / 1e6, each[-1], each[-1] / each[0])


def run(command: Sequence[object]) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def check_against_script(ours: Path, theirs: Path) -> None:
    """The script's strips must be ours, up to the colours of neighbouring levels."""
    compared = 0
    for layer in json.loads((ours / "manifest.json").read_text())["layers"][:12]:
        if (path := theirs / f"{layer['name']}.png").exists():
            a, b = (
                np.asarray(Image.open(p).convert("RGB"), int) for p in (ours / layer["file"], path)
            )
            # The script amplifies the rounding noise of constant channels, which we draw flat.
            errors = np.abs(a - b).reshape(len(a), layer["shape"][-1], -1).mean(axis=(0, 2))
            errors[layer["dead_channels"] + layer["constant_channels"]] = 0
            assert errors.max() < 1, layer["name"]
            compared += 1
    assert compared > 0


def peak_megabytes(command: Sequence[object]) -> float:
    # A small program starts it, because a child's peak starts from its parent's.
    timed = ["/usr/bin/time", "-f", "%M", *map(str, command)]
    report = subprocess.run(timed, check=True, capture_output=True, text=True).stderr
    return int(report.split()[-1]) / 1024


COLUMNS = ("model", "--bare", "script", "ratio", "default sheets", "over --bare")


def race_maps(
    model: Path, script: Sequence[object], folder: Path, check: Callable[[], object] = dict
) -> list[float]:
    """The figures for COLUMNS."""
    folder.mkdir()
    commands = {
        "bare": maps(model, folder / "bare", "--bare"),
        "script": [sys.executable, *script, PHOTO, folder / "script"],
        "sheets": maps(model, folder / "sheets"),
    }
    bare, peer, sheets = (1e3 * time for time in race_commands(commands, check=check).values())
    return [bare, peer, peer / bare, sheets, sheets / bare]


def check_strips(model: Path, folder: Path) -> None:
    run(maps(model, folder / "strips", "--bare", "--layout", "strip"))
    check_against_script(folder / "strips", folder / "script")


def against_keras(scratch: Path) -> None:
    heading("Against the usual Keras script (ms)", *COLUMNS, "summary")
    for name in ("classifier", "MobileNetV2", "VGG16", "ResNet50"):
        model, folder = keras_file(name), scratch / name
        script = [PEERS / "usual_keras_maps.py", model]
        figures = race_maps(model, script, folder, partial(check_strips, model, folder))
        row(name, *figures, 1e3 * race_commands({"": [PROGRAM, "summary", model]})[""])


def against_onnx_runtime(scratch: Path) -> None:
    heading("Against the tuned ONNX Runtime script (ms)", *COLUMNS, "peak MB")
    for model in exported(["mobilenet_v2", "unet", "resnet50", "vgg16_convolutions"]):
        folder, opened = scratch / model.stem, scratch / "every_layer.onnx"
        opened.write_bytes(with_outputs(model, describe(model)[1]))
        figures = race_maps(model, [PEERS / "tuned_onnx_maps.py", opened], folder)
        row(model.stem, *figures, peak_megabytes(maps(model, folder / "sheets")))


if __name__ == "__main__":
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[1:] or ["keras", "onnx"]:
            {"keras": against_keras, "onnx": against_onnx_runtime}[part](Path(temporary))
