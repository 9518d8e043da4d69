"""Compares a .pt2 file with PyTorch's values."""

import cnnscope
import numpy as np
from support import assert_close


def check_against_hooks(path):
    """Returns the layers, and the modules that have none."""
    want = np.load(path.with_name(path.name.partition(".")[0] + ".npz"))
    layers = cnnscope.load(path).run(want["input"])
    assert not layers.skipped
    outputs = [key for key in want if key.startswith("output ")]
    for key, name in zip(outputs, layers.outputs, strict=True):
        assert_close(layers[name], want[key], 2e-4, f"{path.name}, {key}")
    modules = [key.removeprefix("module ") for key in want if key.startswith("module ")]
    for name in set(modules) & set(layers):
        assert_close(layers[name], want[f"module {name}"], 2e-4, f"{path.name}, {name}")
    return layers, [name for name in modules if name not in layers]
