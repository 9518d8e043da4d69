"""Nested models, shared layers, and the order of their weights in each format."""

import io
import json
import re

import cnnscope
import h5py
import numpy as np
import pytest
from keras_support import (
    assert_same_layers,
    both_versions,
    check_model,
    entry,
    framework,
    random_inputs,
    rewrite_archive,
    sequential,
    write_h5,
)
from support import assert_close


def block(keras, name, *extra):
    """Layers of equal shapes, so that only the values can show weights in the wrong place."""
    layers = keras.layers
    x = y = keras.Input((5, 5, 3))
    for i in range(2):
        y = layers.Conv2D(3, 3, padding="same", name=f"{name}_conv{i}")(y)
        y = layers.BatchNormalization(name=f"{name}_norm{i}")(y)
    for layer in extra:
        y = layer(y)
    return keras.Model(x, layers.Add(name=f"{name}_sum")([x, y]), name=name)


@both_versions
def test_nested_models_called_twice(version, tmp_path):
    keras = framework(version)
    inner = block(keras, "inner")
    chain = keras.Sequential([keras.Input((5, 5, 3)), block(keras, "deep"), inner], name="chain")
    a, b = keras.Input((5, 5, 3)), keras.Input((5, 5, 3))
    pair = keras.Model([a, b], [keras.layers.Subtract()([a, b]), chain(b)], name="pair")
    twice = block(keras, "twice")
    x = keras.Input((5, 5, 3))
    first = twice(x)
    model = keras.Model(x, [*pair([x, first]), twice(first)])
    got, want = check_model(model, tmp_path)
    assert {"pair/chain/deep/deep_conv0", "twice/twice_sum", "twice@2/twice_sum"} <= set(want)
    assert set(got) == set(want)


@both_versions
def test_layer_shared_between_models(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    shared = layers.Conv2D(3, 1, name="shared")
    x = keras.Input((5, 5, 3))
    y = shared(shared(x))
    y = block(keras, "middle", shared, layers.Conv2D(3, 1, name="after"))(y)
    # tf.keras garbles such a model's connections in an .h5 file, and cannot load it again.
    endings = [".keras", ".h5"] if version == "keras" else [".keras"]
    got, _ = check_model(keras.Model(x, layers.Conv2D(3, 1)(y)), tmp_path, endings)
    assert {"shared", "shared@2", "middle/shared"} <= set(got)


@both_versions
def test_equal_names_in_different_models_are_different_layers(version, tmp_path):
    keras = framework(version)
    parts = [
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, name="dense")], name=name)
        for name in ("left", "right")
    ]
    check_model(keras.Sequential([keras.Input((4,)), *parts]), tmp_path)


@both_versions
@pytest.mark.parametrize("frozen", ["nothing", "one layer", "inner model", "all but one"])
def test_frozen_layers_change_the_order_of_weights(version, frozen, tmp_path):
    keras = framework(version)
    inner = block(keras, "inner")
    outer = block(keras, "outer", inner)
    if frozen == "one layer":
        outer.get_layer("outer_conv0").trainable = False
    if frozen == "inner model":
        inner.trainable = False
    if frozen == "all but one":
        outer.trainable = False
        outer.get_layer("outer_norm1").trainable = True
    model = keras.Sequential([keras.Input((5, 5, 3)), outer])
    _, want = check_model(model, tmp_path, [".h5"])

    with h5py.File(tmp_path / "model.h5", "r+") as file:
        group = file["model_weights/outer"]
        names = list(group.attrs["weight_names"])
        for i, name in enumerate(names):
            group.move(name, f"param_{i}")
        group.attrs["weight_names"] = [f"param_{i}" for i in range(len(names))]
    assert_same_layers(cnnscope.load(tmp_path / "model.h5").run(random_inputs(model)), want)


@both_versions
def test_inputs_and_outputs_in_dictionaries(version, tmp_path):
    keras = framework(version)
    inputs = {name: keras.Input((3,), name=name) for name in ("zebra", "ant")}
    difference = keras.layers.Subtract(name="difference")(list(inputs.values()))
    inner = keras.Model(inputs, {"y": difference}, name="inner")
    outer_inputs = {name: keras.Input((3,), name=name) for name in inputs}
    keras.Model(outer_inputs, inner(outer_inputs)).save(tmp_path / "model.h5")
    values = {"zebra": np.full((1, 3), 5, np.float32), "ant": np.ones((1, 3), np.float32)}
    assert (cnnscope.load(tmp_path / "model.h5").run(values)["inner/difference"] == 4).all()


def test_pipeline(tmp_path):
    keras = framework("keras")
    steps = keras.layers.Pipeline([keras.layers.Rescaling(2.0), keras.layers.Normalization()])
    check_model(keras.Sequential([keras.Input((4, 4, 3)), steps]), tmp_path, [".keras"])


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_weight_paths_of_keras_2_13(separator, tmp_path):
    keras = framework("tf_keras")
    model = keras.Sequential([keras.Input((3,)), *(keras.layers.Dense(3) for _ in range(7))])
    _, want = check_model(model, tmp_path, [".keras"])

    def renumber(files):
        weights = io.BytesIO(files["model.weights.h5"])
        with h5py.File(weights, "r+") as file:
            for name in list(file["layers"]):
                older = re.sub(r"\d+", lambda number: str(2 * int(number[0])), name)
                file.move(f"layers/{name}", f"_layer_checkpoint_dependencies{separator}{older}")
            del file["layers"]
        files["model.weights.h5"] = weights.getvalue()

    path = rewrite_archive(tmp_path / "model.keras", tmp_path / "2.13.keras", renumber)
    assert_same_layers(cnnscope.load(path).run(random_inputs(model)), want)


def test_open_size_and_sizes_that_do_not_fit(tmp_path):
    keras = framework("keras")
    layers = keras.layers
    x = keras.Input((None, None, 2))
    y = layers.UpSampling2D()(layers.MaxPooling2D()(layers.Conv2D(2, 3, padding="same")(x)))
    model = keras.Model(x, layers.Concatenate(name="join")([x, y]))
    check_model(model, tmp_path, [".keras"], [np.ones((1, 6, 10, 2), np.float32)])
    with pytest.raises(cnnscope.Error, match="layer 'join'"):
        cnnscope.load(tmp_path / "model.keras").run(np.ones((1, 5, 10, 2), np.float32))


def test_sequential_without_an_input_shape(tmp_path):
    config = {
        "class_name": "Sequential",
        "config": [entry("Conv2D", "c", filters=1, kernel_size=1)],
    }
    weights = {"c": {"kernel:0": np.ones((1, 1, 3, 1), "f"), "bias:0": np.ones(1, "f")}}
    path = write_h5(tmp_path / "model.h5", config, weights, keras_version="2.2.4-tf")
    assert_close(cnnscope.load(path).run(np.ones((1, 2, 5, 3), "f"))["c"], np.full((1, 2, 5, 1), 4))


def functional(*layers):
    first = entry("InputLayer", "x", batch_input_shape=[None, 2])
    config = {"layers": [first, *layers], "input_layers": [["x", 0, 0]]}
    last = layers[-1]["config"]["name"]
    return {"class_name": "Model", "config": config | {"output_layers": [[last, 0, 0]]}}


def nested(depth, calls):
    model = sequential((2,), entry("Activation", "a", activation="relu"))
    for _ in range(depth):
        nodes = [[["x", 0, 0]]] * calls
        model = functional(model | {"name": "m", "inbound_nodes": nodes, "config": named(model)})
    return model


def named(model):
    config = model["config"]
    return (config if isinstance(config, dict) else {"layers": config}) | {"name": "m"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (functional(entry("ReLU", "a") | {"inbound_nodes": [[["a", 0, 0]]]}), "form a loop"),
        (functional(entry("ReLU", "a") | {"inbound_nodes": [[["b", 0, 0]]]}), "no layer 'b'"),
        (functional(entry("ReLU", "a") | {"inbound_nodes": [[["x", 0, 3]]]}), "has no output 3"),
        (functional(entry("ReLU", "x")), "two layers are named"),
        (nested(70, 1), "nested past the limit"),
        (nested(40, 2), "past the limit of 100000 layers"),
        (json.loads("[" * 400 + "]" * 400), "nested past the limit"),
        (entry("MyNetwork", "net"), "subclass .*MyNetwork"),
    ],
)
def test_impossible_structures(config, message, tmp_path):
    path = write_h5(tmp_path / "model.h5", config, keras_version="2.4.0")
    with pytest.raises(cnnscope.Error, match=message):
        cnnscope.load(path).run(np.ones((1, 2), np.float32))
