"""Draws docs/images/diff.png. Run it from the repository's root, after `make test`."""

import contextlib
import tempfile
from pathlib import Path

import cnnscope
import keras

root = Path.cwd()
model = keras.saving.load_model("examples/outlines.keras", compile=False)
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    model.save("outlines.keras")
    kernel = model.get_layer("down2_conv").kernel
    kernel.assign(kernel.numpy().swapaxes(0, 1))
    model.save("converted.keras")
    found = cnnscope.diff("outlines.keras", "converted.keras", root / "examples/cat.jpg")
found.save("docs/images/diff.png")
