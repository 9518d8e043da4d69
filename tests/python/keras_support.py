"""Compares cnnscope with Keras, layer by layer, and edits Keras's files."""

import importlib
import json
import zipfile
from collections import Counter

import cnnscope
import h5py
import numpy as np
import pytest
from keras_models import randomized
from support import assert_close

both_versions = pytest.mark.parametrize("version", ["keras", "tf_keras"])


def framework(version):
    """Imported on first use, since TensorFlow takes seconds to start."""
    return importlib.import_module(version)


def random_inputs(model, batch=2, seed=1):
    random = np.random.default_rng(seed)
    return [random.standard_normal((batch, *x.shape[1:]), dtype=np.float32) for x in model.inputs]


def _inner_layers(model):
    """A nested model's layers, with the operations on tensors that Keras 3 keeps apart."""
    return getattr(model, "operations", None) or getattr(model, "layers", [])


def layer_outputs(model, inputs):
    """What Keras computes in each call of each layer, under the names that cnnscope documents."""
    outputs, path, uses, watched = {}, [], Counter(), {}

    def watch(layer):
        if id(layer) in watched:
            return
        watched[id(layer)] = layer
        call = layer.call

        def recording(*args, **kwargs):
            name = "/".join([*path[-1:], layer.name])
            uses[name] += 1
            path.append(name if uses[name] == 1 else f"{name}@{uses[name]}")
            result = call(*args, **kwargs)
            name = path.pop()
            if not _inner_layers(layer):
                for i, part in enumerate(result if isinstance(result, list | tuple) else [result]):
                    outputs[f"{name}:{i}" if i else name] = np.asarray(part).astype(np.float32)
            return result

        object.__setattr__(layer, "call", recording)
        for inner in _inner_layers(layer):
            watch(inner)

    for layer in _inner_layers(model):
        watch(layer)
    tensors = [framework("tensorflow").constant(x) for x in inputs]
    try:
        model(tensors if len(tensors) > 1 else tensors[0], training=False)
    finally:
        for layer in watched.values():
            del layer.__dict__["call"]
    return outputs


def assert_same_layers(got, want, tolerance=5e-5):
    assert not got.skipped, got.skipped
    assert want
    for name, values in want.items():
        assert np.isfinite(values).all(), name
        assert_close(got[name], values, tolerance, name)


def check_model(model, folder, endings=(".keras", ".h5"), inputs=None, tolerance=5e-5):
    """Saves a model with random weights in each format, and compares every layer."""
    randomized(model)
    inputs = inputs or random_inputs(model)
    want = layer_outputs(model, inputs)
    for ending in endings:
        path = folder / f"model{ending}"
        model.save(path)
        got = cnnscope.load(path).run(inputs)
        assert_same_layers(got, want, tolerance)
    return got, want


def side_by_side(keras, shape, layers):
    """A model that applies each of `layers` to the same input."""
    x = keras.Input(shape)
    return keras.Model(x, [layer(x) for layer in layers])


def rewrite_archive(source, target, edit=None, compression=zipfile.ZIP_STORED):
    """Copies a .keras file, letting `edit` change the dictionary of its files."""
    with zipfile.ZipFile(source) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    if edit:
        edit(files)
    with zipfile.ZipFile(target, "w", compression) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return target


def entry(class_name, name, **config):
    return {"class_name": class_name, "config": {"name": name, **config}}


def sequential(shape, *layers):
    first = entry("InputLayer", "x", batch_input_shape=[None, *shape])
    return {"class_name": "Sequential", "config": [first, *layers]}


def write_h5(path, config, weights=None, **attributes):
    """An .h5 file as Keras 1 and 2 write it. `weights` maps layers to their arrays, by name."""
    weights = weights or {}
    with h5py.File(path, "w") as file:
        file.attrs.update({"model_config": json.dumps(config), **attributes})
        root = file.create_group("model_weights")
        root.attrs["layer_names"] = np.array(list(weights), dtype="S")
        for layer, arrays in weights.items():
            group = root.create_group(layer)
            group.attrs["weight_names"] = np.array(list(arrays), dtype="S")
            for name, values in arrays.items():
                group[name] = values
    return path
