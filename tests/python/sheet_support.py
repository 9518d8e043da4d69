"""Tiny models that need no framework, and the sheets' formula in NumPy."""

import io
import json

import cnnscope
import numpy as np
from keras_support import entry, sequential, write_h5
from PIL import Image

KERAS = {"keras_version": "2.4.0", "backend": "tensorflow"}


def write_model(path, shape, *layers, weights=None):
    return write_h5(path, sequential(shape, *layers), weights, **KERAS)


def identity_model(path, shape, names=("same",)):
    return write_model(path, shape, *(entry("Activation", n, activation="linear") for n in names))


def layers_holding(folder, values):
    """A run whose layer "same" is `values`, which have a batch axis."""
    model = identity_model(folder / "identity.h5", values.shape[1:])
    return cnnscope.load(model).run(values)


def opened(sheet):
    return Image.open(io.BytesIO(sheet.png()))


def standardised(maps):
    """The levels of (height, width, channels) maps."""
    maps = maps.astype(np.float64)
    scaled = (maps - np.nanmean(maps, (0, 1))) / np.nanstd(maps, (0, 1)) * 64 + 128
    return np.floor(np.clip(scaled, 0, 255))


def side_by_side(maps):
    return np.hstack(list(np.moveaxis(maps, -1, 0)))


def assert_levels(picture, want):
    assert picture.mode == "P"
    got = np.asarray(picture).astype(int)
    assert got.shape == want.shape
    assert np.abs(got - want).max() <= 1
    assert (got != want).sum() <= 2 + want.size / 20


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
