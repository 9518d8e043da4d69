"""Whole processes at one size and at ten times that size, which may cost 15 times the time.

usage: scaling.py [--layers N] [--diff-layers N] [--pictures N] [--cpu] [PATTERN]

The sizes are the smaller ones. PATTERN chooses rows by a regular expression.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from harness import PROGRAM, THREADS, heading, row
from onnx import helper, numpy_helper
from PIL import Image

GROWTH = 10
LIMIT = 15
ROUNDS = 3
SIDE = 8
CHANNELS = 3
Commands = Iterator[tuple[str, Sequence[object]]]


def network(path: Path, layers: int, residual: bool = False, faulty: bool = False) -> Path:
    """A classifier of about this many tiny layers, whose values neither die out nor overflow."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(operator: str, *inputs: str) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{operator.lower()}_{len(nodes)}"]))
        return str(nodes[-1].output[0])

    x = "input"
    while len(nodes) < layers - 3:
        kernel = np.eye(CHANNELS) + random.normal(size=(CHANNELS, CHANNELS)) / layers
        kernel *= 1 / layers if residual else 1
        kernel *= 2 if faulty and len(weights) == layers // 20 else 1
        values = kernel.astype(np.float32)[..., None, None]
        weights.append(numpy_helper.from_array(values, f"kernel_{len(weights)}"))
        branch = add("Relu", add("Conv", x, weights[-1].name))
        x = add("Add", x, branch) if residual else branch
    x = add("Softmax", add("Flatten", add("GlobalAveragePool", x)))
    source = helper.make_tensor_value_info(
        "input", onnx.TensorProto.FLOAT, [1, CHANNELS, SIDE, SIDE]
    )
    graph = helper.make_graph(nodes, "deep", [source], [onnx.ValueInfoProto(name=x)], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def pictures(folder: Path, count: int) -> Path:
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(count):
        pixels = random.integers(0, 256, (SIDE, SIDE, CHANNELS), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return folder


def by_layers(folder: Path, layers: int) -> Commands:
    few = pictures(folder / "pictures", 2)
    picture = few / "0.png"
    model = network(folder / "residual.onnx", layers, residual=True)
    deepest = ["--layer", f"add_{(layers - 4) // 3 * 3 + 2}", "--steps", 5]
    yield "maps", ["maps", model, picture, "-o", folder / "maps"]
    yield "dump", ["dump", model, picture, "-o", folder / "layers.npz"]
    yield "summary", ["summary", model]
    yield "explain", ["explain", model, picture, "-o", folder / "explain.png"]
    yield "invert", ["invert", model, picture, *deepest, "-o", folder / "invert.png"]
    yield "scan", ["scan", model, few, "-o", folder / "scan"]
    yield "view -o", ["view", model, picture, "-o", folder / "view.html"]


def by_diff_layers(folder: Path, layers: int) -> Commands:
    """B has a fault near its start, so most layers cannot be paired by their values."""
    picture = pictures(folder / "pictures", 1) / "0.png"
    for kind in ("chain", "residual"):
        a = network(folder / f"{kind}.onnx", layers, kind == "residual")
        b = network(folder / f"faulty_{kind}.onnx", layers, kind == "residual", faulty=True)
        seconds(["dump", b, picture, "-o", folder / "named.npz"])
        with np.load(folder / "named.npz") as named:
            np.savez(folder / "nameless.npz", *named.values())
        yield f"diff, {kind}, itself", ["diff", a, a, picture]
        yield f"diff, {kind}, a fault", ["diff", a, b, picture]
        yield f"diff, {kind}, a recording", ["diff", a, folder / "named.npz", picture]
        yield f"diff, {kind}, nameless arrays", ["diff", a, folder / "nameless.npz", picture]


def by_pictures(folder: Path, count: int) -> Commands:
    many = pictures(folder / "pictures", count)
    model = network(folder / "model.onnx", 5)
    maps = ["maps", model, many, "--layers", "relu_1", "-o", folder / "maps"]
    yield "maps", maps
    yield "maps again", maps
    yield "scan", ["scan", model, many, "-o", folder / "scan"]


def seconds(arguments: Sequence[object], cpu: bool = False) -> float:
    def now() -> float:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime if cpu else time.perf_counter()

    words = [str(word) for word in (PROGRAM, *arguments, "--threads", THREADS)]
    begin = now()
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode in ((0, 4) if arguments[0] == "diff" else (0,)), done.stderr
    return now() - begin


def within_limit(
    unit: str, commands: Callable[[Path, int], Commands], size: int, pattern: str, cpu: bool
) -> bool:
    """Prints a table of medians. Each round has new folders, so as not to find the last's files."""
    samples: dict[str, list[list[float]]] = {}
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            sizes = commands(Path(small), size), commands(Path(large), GROWTH * size)
            for (name, first), (_, second) in zip(*sizes, strict=True):
                if re.search(pattern, name):
                    times = [1e3 * seconds(command, cpu) for command in (first, second)]
                    samples.setdefault(name, []).append(times)
    heading(f"Ten times the {unit} (ms)", "command", *map(str, (size, GROWTH * size)), "ratio", "")
    ratios = []
    for name, rounds in samples.items():
        smaller, larger = map(float, np.median(rounds, axis=0))
        ratios.append(larger / smaller)
        verdict = "over" if ratios[-1] > LIMIT else "within"
        row(name, smaller, larger, ratios[-1], f"{verdict} {LIMIT}")
    return all(ratio <= LIMIT for ratio in ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A size of 0 leaves its table out.")
    parser.add_argument("--layers", type=int, default=5000)
    parser.add_argument("--diff-layers", type=int, default=500)
    parser.add_argument("--pictures", type=int, default=2000)
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    parser.add_argument("pattern", nargs="?", default="")
    given = parser.parse_args()
    tables = [
        ("layers", by_layers, given.layers),
        ("layers, in diff", by_diff_layers, given.diff_layers),
        ("pictures", by_pictures, given.pictures),
    ]
    results = [within_limit(*table, given.pattern, given.cpu) for table in tables if table[2]]
    sys.exit(0 if all(results) else "A command grows faster than the limit allows.")
