"""A Lambda that is plain arithmetic gives what Python gives, and any other is skipped."""

import base64
import json
import random
import sys

import cnnscope
import numpy as np
import pytest
from keras_support import both_versions, entry, framework, sequential, write_h5
from lambda_code import ARITHMETIC, REFUSED, STORED, compiled
from support import ROOT, assert_close

CODES = json.loads(STORED.read_text())
READ = [f"3.{minor}" for minor in range(5, 14)]
SCALING = CODES["3.6"][1]
X = np.random.default_rng(0).uniform(0.5, 6, (1, 4, 5, 3)).astype(np.float32)


def by_python(source):
    names = {}
    exec(source, names)
    return names["f"](X.astype(np.float64))


def lambda_model(folder, function, keras_version="2.4.0", replace=None, **settings):
    layer = entry("Lambda", "y", function=function, **settings)
    config = sequential(X.shape[1:], entry("ReLU", "before"), layer)
    path = write_h5(folder / "model.h5", config, keras_version=keras_version)
    return cnnscope.load(path, replace=replace)


def assert_refused(model):
    assert "Python code (Lambda)" in model.run(X).skipped["y"]


@pytest.mark.parametrize("python", CODES)
def test_each_pythons_code(python, tmp_path):
    for source, code in zip(ARITHMETIC + REFUSED, CODES[python], strict=True):
        model = lambda_model(tmp_path, [code, None, None])
        if source in ARITHMETIC and python in READ:
            assert_close(model.run(X)["y"], by_python(source), 1e-6, source)
        else:
            assert "y" in model.run(X).skipped, source


def random_expression(rng, depth):
    """Positive wherever x is, so that nothing cancels."""
    if depth == 0:
        return rng.choice(["x", "x", str(rng.randint(1, 300)), repr(rng.uniform(0.1, 3))])
    left, right = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    form = rng.choice(["{} + {}", "{} * {}", "{} / {}", "{} - -{}", "{} ** -0.5", "{} ** 2"])
    return f"({form.format(left, right)})"


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="this Python's code is not read")
def test_random_arithmetic(tmp_path):
    rng = random.Random(0)
    sources = [f"f = lambda x: x * {random_expression(rng, 5)}" for _ in range(60)]
    (codes,) = compiled(sys.executable, sources).values()
    for source, code in zip(sources, codes, strict=True):
        assert_close(lambda_model(tmp_path, [code]).run(X)["y"], by_python(source), 1e-5, source)


def test_the_forms_of_keras_1(tmp_path):
    text = base64.b64decode(CODES["3.5"][1]).decode("raw_unicode_escape")
    settings = {"function_type": "lambda", "output_shape_type": "raw", "arguments": {}}
    for function in (text, [text, None, None]):
        model = lambda_model(tmp_path, function, "1.2.2", **settings)
        assert_close(model.run(X)["y"], X / 127.5 - 1, 1e-6)


@both_versions
@pytest.mark.parametrize("ending", [".keras", ".h5"])
def test_files_that_keras_writes(version, ending, tmp_path):
    keras = framework(version)
    layer = keras.layers.Lambda(lambda x: (x - 3) / 64, output_shape=lambda s: s, name="y")
    model = keras.Sequential([keras.Input(X.shape[1:]), layer])
    model.save(path := tmp_path / f"model{ending}")
    assert_close(cnnscope.load(path).run(X)["y"], model(X), 1e-6)


def test_integers_are_only_divided(tmp_path):
    keras = framework("tf_keras")
    x = keras.Input(X.shape[1:], dtype="uint8")
    divided = keras.layers.Lambda(lambda x: x / 255 - 1, name="divided")(x)
    wrapped = keras.layers.Lambda(lambda x: (x - 128) / 128, name="wrapped")(x)
    model = keras.Model(x, [divided, wrapped])
    model.save(tmp_path / "model.h5")
    layers = cnnscope.load(tmp_path / "model.h5").run(np.floor(X))
    assert_close(layers["divided"], model(X.astype(np.uint8))[0], 1e-6)
    assert "integers" in layers.skipped["wrapped"]


@pytest.mark.parametrize(
    "settings", [{"arguments": {"scale": 2}}, {"mask": [SCALING]}, {"function_type": "function"}]
)
def test_settings_that_are_not_read(settings, tmp_path):
    assert_refused(lambda_model(tmp_path, [SCALING], **settings))


def test_code_that_is_cut_short(tmp_path):
    for length in range(0, 70, 5):
        assert_refused(lambda_model(tmp_path, [SCALING[:length]]))


def test_a_replacement_comes_first(tmp_path):
    model = lambda_model(tmp_path, [SCALING], replace={"y": "Rescaling(2)"})
    assert_close(model.run(X)["y"], 2 * X, 0)


def test_a_published_model(shared):
    layers = cnnscope.load(shared / "zoo/k2_steering_lambda.h5").run(ROOT / "examples/cat.jpg")
    assert not layers.skipped
    assert layers.preprocessing.name == "raw"
    assert -1 <= layers["lambda_1"].min() < 0 < layers["lambda_1"].max() <= 1
