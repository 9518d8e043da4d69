"""Where Keras computes something other than its file seems to say."""

import json

import cnnscope
import numpy as np
import pytest
from keras_models import randomized
from keras_support import (
    assert_same_layers,
    both_versions,
    check_model,
    entry,
    framework,
    layer_outputs,
    random_inputs,
    rewrite_archive,
    sequential,
    side_by_side,
    write_h5,
)
from support import assert_close, run_program


def as_written_by(version, model, folder):
    model.save(folder / "model.keras")
    stamp = {"metadata.json": json.dumps({"keras_version": version})}
    path = rewrite_archive(folder / "model.keras", folder / "old.keras", lambda f: f.update(stamp))
    return cnnscope.load(path)


@pytest.mark.parametrize("version", ["0.1.7", "3.0.5", "3.6.0", "3.15.1", "3.16.0"])
def test_training_in_a_call_counts_from_keras_3_16(version, tmp_path):
    keras = framework("keras")
    x, norm = keras.Input((4, 4, 3)), keras.layers.BatchNormalization(name="norm")
    model = randomized(keras.Model(x, norm(x, training=True)))
    (x,) = random_inputs(model)
    got = as_written_by(version, model, tmp_path).run(x)["norm"]
    assert_close(got, norm(x, training=version == "3.16.0"), 2e-5)


def test_random_crop_by_version(tmp_path):
    keras = framework("keras")
    model = side_by_side(keras, (12, 18, 3), [keras.layers.RandomCrop(8, 6, name="crop")])
    (x,) = random_inputs(model)
    resized = keras.preprocessing.image.smart_resize(x, (8, 6))
    for version, want in {"3.5.0": resized, "3.7.0": x[:, :8, 4:10], "3.8.0": x}.items():
        assert_close(as_written_by(version, model, tmp_path).run(x)["crop"], want, 2e-5, version)


def test_an_axis_of_none_and_a_starting_value(tmp_path):
    keras = framework("keras")
    ops = keras.ops
    functions = [
        lambda x: ops.softmax(x, axis=None),
        lambda x: ops.log_softmax(x, axis=None),
        lambda x: ops.max(x - 1, axis=-1, initial=0),
        lambda x: ops.min(x, axis=1, initial=-0.5),
    ]
    check_model(side_by_side(keras, (3, 4, 2), functions), tmp_path, [".keras"])


def test_further_leading_axes_are_batch(tmp_path):
    keras = framework("tf_keras")
    layers = [
        keras.layers.Conv1D(3, 3, strides=2, activation="softmax"),
        keras.layers.Conv1D(2, 2, padding="causal"),
        keras.layers.Conv2D(3, 3, padding="same"),
    ]
    check_model(side_by_side(keras, (2, 5, 7, 4), layers), tmp_path)


def test_virtual_batches(tmp_path):
    keras = framework("tf_keras")
    layers = [keras.layers.BatchNormalization(a, virtual_batch_size=2) for a in (-1, 1, [1, 2])]
    check_model(side_by_side(keras, (3, 4, 5), layers), tmp_path)


@pytest.mark.parametrize("nested", [False, True])
def test_frozen_spectral_normalization(nested, tmp_path):
    keras = framework("keras")
    wrapped = keras.layers.SpectralNormalization(keras.layers.Conv2D(4, 3), name="spectral")
    model = keras.Sequential([keras.Input((5, 5, 3)), wrapped, keras.layers.Conv2D(2, 1)])
    if nested:
        model = keras.Sequential([keras.Input((5, 5, 3)), model])
    (x,) = random_inputs(randomized(model))
    wrapped.trainable = False
    for name in ("model.keras", "model.h5"):
        model.save(tmp_path / name)
        got = cnnscope.load(tmp_path / name).run(x)
        assert_close(got[got.outputs[0]], model(x), 5e-5, name)


@both_versions
@pytest.mark.parametrize("tied_first", [False, True])
@pytest.mark.parametrize("tied_is_model", [False, True])
def test_submodels_share_one_layer_and_reuse_a_name(version, tied_first, tied_is_model, tmp_path):
    keras = framework(version)

    def chain(name, *layers):
        y = x = keras.Input((4, 4, 3))
        for layer in layers:
            y = layer(y)
        return keras.Model(x, y, name=name)

    def own():
        return keras.layers.Conv2D(3, 1, name="own")

    tied = keras.layers.Conv2D(3, 1, name="tied")
    if tied_is_model:
        tied = chain("tied", own())
    parts = [chain(name, *[own(), tied][:: -1 if tied_first else 1]) for name in "abc"]
    model = chain("whole", *parts)
    check_model(model, tmp_path, [".keras"])
    assert cnnscope.load(tmp_path / "model.keras").summary().params == model.count_params()


@both_versions
def test_uint8_arithmetic_wraps_and_rounds(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    ops = keras.ops if version == "keras" else framework("tensorflow")
    mean, total = (ops.mean, ops.sum) if version == "keras" else (ops.reduce_mean, ops.reduce_sum)
    functions = [
        lambda x: (x + 100) * 3 - x,
        lambda x: ops.square(x[:, 1:]) // 3,
        lambda x: x / 3 * 5,
        lambda x: mean(x, axis=-1),
        lambda x: total(x, axis=-1),
        lambda x: ops.cast(ops.cast(x, "int32") * 3, "uint8"),
        lambda x: layers.Subtract()([x, x[:, ::-1]]),
        lambda x: layers.Average()([x, x[:, ::-1]]),
        lambda x: layers.Flatten()(layers.MaxPooling2D()(layers.UpSampling2D(3)(x))) * 3,
        lambda x: layers.Rescaling(2)(x) * 3,
        layers.Resizing(12, 16, "bicubic"),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.GlobalAveragePooling2D(),
    ]
    if version == "keras":
        functions += [lambda x: x * 2.0, lambda x: x - np.array([124, 116, 104], "int32")]
    x = keras.Input((6, 8, 3), dtype="uint8")
    model = keras.Model(x, [function(x) for function in functions])
    model.save(tmp_path / "model.keras")
    pixels = np.random.default_rng(0).integers(0, 256, (2, 6, 8, 3), dtype=np.uint8)
    got = cnnscope.load(tmp_path / "model.keras").run(pixels.astype(np.float32))
    assert_same_layers(got, layer_outputs(model, [pixels]))


def assert_warns(path, words):
    np.save(path.with_name("x.npy"), np.ones((1, 4, 4, 3), np.float32))
    done = run_program("dump", path, path.with_name("x.npy"), "-o", path.with_name("y.npz"))
    assert (words in done.stderr) if words else "warning" not in done.stderr
    summary = run_program("summary", path, "--json")
    assert (words in summary.stderr) if words else summary.stderr == ""
    if words:
        with pytest.warns(UserWarning, match=words):
            cnnscope.load(path).summary()


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("version", ["3.10.0", "3.12.0"])
def test_a_lost_output_padding_is_named(version, is_last, tmp_path):
    keras = framework("keras")
    x = keras.Input((4, 4, 3))
    y = keras.layers.Conv2DTranspose(2, 3, strides=2, name="up")(x)
    keras.Model(x, y if is_last else keras.layers.ReLU()(y)).save(tmp_path / "model.keras")

    def as_then(files):
        files["metadata.json"] = json.dumps({"keras_version": version})
        files["config.json"] = files["config.json"].replace(b'"output_padding": null, ', b"")

    path = rewrite_archive(tmp_path / "model.keras", tmp_path / "old.keras", as_then)
    is_lost = is_last and version == "3.12.0"
    assert_warns(path, "layer 'up' may have had an output_padding" if is_lost else "")


def test_a_lost_slope_is_named(tmp_path):
    layer = entry("Activation", "bend", activation="leaky_relu")
    path = write_h5(tmp_path / "model.h5", sequential((4, 4, 3), layer), keras_version="2.4.0")
    assert_warns(path, "layer 'bend' has an activation that the file calls leaky_relu")


def test_a_lost_version_is_named(tmp_path):
    keras = framework("keras")
    x = keras.Input((4, 4, 3))
    model = keras.Model(x, keras.layers.BatchNormalization(name="norm")(x, training=True))
    (tmp_path / "model.json").write_text(model.to_json())
    model.save_weights(tmp_path / "model.weights.h5")
    assert_warns(tmp_path / "model.json", "layer 'norm' gave other values before Keras 3.16")
