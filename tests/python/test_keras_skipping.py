"""What cannot run blocks only what depends on it, and a SPEC can stand in for it."""

import cnnscope
import numpy as np
import pytest
from keras_models import randomized
from keras_support import (
    assert_same_layers,
    both_versions,
    entry,
    framework,
    layer_outputs,
    random_inputs,
    sequential,
    write_h5,
)
from support import assert_close, run_program

X = np.random.default_rng(0).standard_normal((1, 4, 6, 4), dtype=np.float32)


def file_of(folder, *layers):
    return write_h5(folder / "model.h5", sequential(X.shape[1:], *layers), keras_version="2.4.0")


@both_versions
@pytest.mark.parametrize("ending", [".keras", ".h5"])
def test_lambda_and_custom_layers(version, ending, tmp_path):
    keras = framework(version)
    layers = keras.layers

    class Gain(layers.Layer):
        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=shape[-1:])

        def call(self, x):
            return x * self.gain

    x = keras.Input((4, 4, 2))
    body = [
        layers.Conv2D(2, 1, name="before"),
        Gain(name="gain"),
        layers.Conv2D(2, 1, name="after"),
    ]
    inner = keras.Sequential([keras.Input((4, 4, 2)), *body], name="inner")
    half = 0.5
    halved = layers.Lambda(lambda x: x * half - 1, name="code")(x)
    outputs = [inner(x), layers.Conv2D(2, 1, name="blocked")(halved), layers.ReLU(name="free")(x)]
    model = randomized(keras.Model(x, outputs))
    path = tmp_path / f"model{ending}"
    model.save(path)
    inputs = random_inputs(model)
    want = layer_outputs(model, inputs)

    got = cnnscope.load(path).run(inputs)
    assert set(got) == {"inner/before", "free"}
    assert set(got.skipped) == {"inner/gain", "inner/after", "code", "blocked"}
    assert "Lambda" in got.skipped["code"]
    assert "Rescaling" in got.skipped["code"]
    assert "Rescaling" not in got.skipped["inner/gain"]
    assert "Gain" in got.skipped["inner/gain"]

    replace = {
        "code": "Rescaling(scale=0.5, offset=-1)",
        "inner/gain": f"Rescaling({body[1].gain.numpy().tolist()})",
    }
    assert_same_layers(cnnscope.load(path, replace=replace).run(inputs), want)


def test_custom_class_under_a_built_in_name(tmp_path):
    keras = framework("keras")

    class ReLU(keras.layers.Layer):
        def call(self, x):
            return -x

    keras.Sequential([keras.Input(X.shape[1:]), keras.layers.ELU(), ReLU(name="mine")]).save(
        tmp_path / "model.keras"
    )
    assert "custom class" in cnnscope.load(tmp_path / "model.keras").run(X).skipped["mine"]


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (entry("MaxPooling2D", "odd", ceil_mode=True), "ceil_mode=True"),
        (entry("MaxPooling2D", "odd", padding="mirror"), "padding='mirror'"),
        (entry("MaxPooling2D", "odd", pool_size=[2, 0]), "pool_size=(2, 0)"),
        (entry("Activation", "odd", activation="my_function"), "my_function"),
        (entry("Activation", "odd", activation="hard_swish"), "hard_swish"),
        (entry("Dense", "odd", units=2, dtype="int8_from_float32"), "quantised"),
        (entry("Reshape", "odd"), "target_shape"),
        (entry("Hashing", "odd", num_bins=2), "Hashing"),
        (entry("Reshape", "odd", target_shape=[1] * 7 + [96]), "limit of 8 axes"),
        (entry("MaxPooling2D", "odd", pool_size=[9, 9]), "does not fit"),
    ],
)
def test_what_is_not_understood_is_never_ignored(layer, cause, tmp_path):
    path = file_of(tmp_path, entry("ReLU", "before"), layer, entry("ReLU", "after"))
    got = cnnscope.load(path).run(X)
    assert list(got) == ["before"]
    assert cause in got.skipped["odd"]
    assert "odd" in got.skipped["after"]


@both_versions
def test_no_stand_in_is_offered_where_none_can_help(version, tmp_path):
    keras = framework(version)
    x = keras.Input((4, 3))
    odd = (keras.ops if version == "keras" else framework("tensorflow").math).cumprod(x, 1)
    outputs = [keras.layers.Discretization([0.0])(x), odd, keras.layers.ReLU()(x)]
    keras.Model(x, outputs).save(tmp_path / "m.keras")
    skipped = cnnscope.load(tmp_path / "m.keras").run(X[0, :1, :4, :3]).skipped
    assert len(skipped) == 2
    assert not any("Rescaling" in reason for reason in skipped.values())


def test_program_names_the_cause(tmp_path):
    path = file_of(tmp_path, entry("ReLU", "before"), entry("Lambda", "lambda_1"))
    np.save(tmp_path / "x.npy", X)
    command = ["dump", path, tmp_path / "x.npy", "-o", tmp_path / "out.npz"]
    assert "layer 'lambda_1' is Python code (Lambda)" in run_program(*command, status=3).stderr
    run_program(*command, "--replace", "lambda_1=Rescaling(scale=2)")
    assert_close(np.load(tmp_path / "out.npz")["lambda_1"], 2 * np.maximum(X, 0), 0)
    assert "lambda_1" in run_program(*command, "--replace", "lambda1=ReLU", status=2).stderr


@pytest.mark.parametrize(
    ("spec", "want"),
    [
        ("Identity", X),
        ("keras.layers.Rescaling(1/4., offset=-1e0,)", X / 4 - 1),
        ("UpSampling2D(size=(3,2))", X.repeat(3, 1).repeat(2, 2)),
        (" MaxPool2D( [1, 2], None, padding = same ) ", X.reshape(1, 4, 3, 2, 4).max(3)),
        ("Cropping2D(((1, 0), (2, 1)))", X[:, 1:, 2:-1]),
        ('Activation("tanh")', np.tanh(X)),
        ("Activation(LeakyReLU(alpha=(.5)))", np.maximum(X, X / 2)),
        ("GlobalMaxPooling2D(keepdims=True)", X.max((1, 2), keepdims=True)),
        ("tf.math.reduce_sum(-1)", X.sum(-1)),
    ],
)
def test_specs(spec, want, tmp_path):
    model = cnnscope.load(file_of(tmp_path, entry("Lambda", "y")), replace={"y": spec})
    assert_close(model.run(X)["y"], want, 1e-5)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "a layer's name"),
        ("Rescalling(2)", "Did you mean 'Rescaling'"),
        ("Rescaling(2", r"expected ',' or '\)'"),
        ("Rescaling(2) + 1", "expected the end"),
        ("Rescaling(scale=...)", "expected a value at character 17"),
        ("Rescaling(scale=1, 2)", "NAME=VALUE"),
        ("Rescaling(1, scale=2)", "'scale' twice"),
        ("Rescaling(1, 2, 3)", "at most 2"),
        ("Rescaling(1/0)", "not finite"),
        ("Rescaling(1, ofset=2)", "ofset=2"),
        ("Rescaling()", "lacks the setting 'scale'"),
        ("Activation('relu)", "closing quote"),
        ("Conv2D(8, (3, 3), strides=2, padding='same')", "has weights"),
        ("Reshape(" + "(" * 5000, "nested past the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_specs(spec, message, tmp_path):
    with pytest.raises(cnnscope.Error, match=message):
        cnnscope.load(file_of(tmp_path, entry("Lambda", "y")), replace={"y": spec}).run(X)
