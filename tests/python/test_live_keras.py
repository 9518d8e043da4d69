"""A snapshot of a live Keras model computes what the model does, or is refused."""

import cnnscope
import numpy as np
import pytest
from keras_models import randomized
from keras_support import both_versions, framework
from support import assert_close

pytestmark = pytest.mark.filterwarnings("error:.*could not be checked")
X = np.random.default_rng(0).standard_normal((2, 6, 8, 3), dtype=np.float32)


def chain(keras, *layers):
    return randomized(keras.Sequential([keras.Input(X.shape[1:]), *layers]))


def assert_same_output(model):
    layers = cnnscope.load(model).run(X)
    assert not layers.skipped
    assert_close(layers[layers.outputs[0]], model(X), 5e-5)
    return layers


def test_output_padding_that_keras_does_not_save(monkeypatch):
    keras = framework("keras")
    kind = keras.layers.Conv2DTranspose
    whole = kind.get_config
    lossy = lambda self: {k: v for k, v in whole(self).items() if k != "output_padding"}  # noqa: E731
    monkeypatch.setattr(kind, "get_config", lossy)
    assert_same_output(chain(keras, kind(2, 3, strides=2, output_padding=1)))


@both_versions
@pytest.mark.parametrize("nested", [False, True])
def test_a_functional_subclass(version, nested):
    keras = framework(version)

    class Backbone(keras.Model):
        """As keras_hub writes them: the file gets the arguments, and the layers are attributes."""

        def __init__(self, filters):
            x, stem = keras.Input(X.shape[1:]), keras.layers.Conv2D(filters, 3, name="stem")
            super().__init__(x, keras.layers.Conv2D(2, 1)(stem(x)), name="backbone")
            self.a_stem, self.filters = stem, filters

        def get_config(self):
            return {"filters": self.filters}

    model = chain(keras, Backbone(4), keras.layers.Dense(2)) if nested else Backbone(4)
    assert ("backbone/stem" if nested else "stem") in assert_same_output(model)


def test_the_code_of_a_custom_layer_is_traced():
    keras = framework("keras")

    class ReLU(keras.Layer):
        def build(self, shape):
            self.gain = self.add_weight(shape[-1:])

        def call(self, x):
            return -x * self.gain

    class Block(keras.Layer):
        def __init__(self, name):
            super().__init__(name=name)
            self.conv, self.odd = keras.layers.Conv2D(3, 1, name="conv"), ReLU(name="odd")

        def call(self, x, training=True):
            return x if training else x + self.odd(self.conv(x))

    halve = keras.layers.Lambda(lambda x: x / 2, name="halve")
    model = chain(keras, halve, Block("a"), Block("b"))
    snapshot = cnnscope.load(model)
    layers = snapshot.run(X)
    assert_close(layers["b"], model(X, training=False), 5e-5)
    assert {"halve", "a/conv", "a/odd", "a"} < set(layers)
    assert snapshot.summary().layers["a"]["type"] == "Block"
    assert list(cnnscope.load(model).run(X)) == list(layers)
    assert_close(cnnscope.load(model, replace={"halve": "Identity"}).run(X)["halve"], X, 0)


def test_code_that_needs_the_batch_size():
    keras = framework("keras")
    tokens = keras.layers.Lambda(
        lambda x: keras.ops.reshape(x, (keras.ops.shape(x)[0] + 0, -1, 3)), (48, 3)
    )
    assert_same_output(chain(keras, tokens, keras.layers.Dense(2)))


def test_code_that_cannot_be_traced_is_skipped():
    keras = framework("keras")
    code = keras.layers.Lambda(lambda x: framework("tensorflow").sort(x), X.shape[1:], name="code")
    layers = cnnscope.load(chain(keras, keras.layers.ReLU(name="before"), code)).run(X)
    assert (list(layers), list(layers.skipped)) == (["before"], ["code"])


def test_a_function_under_a_built_in_name_is_refused():
    keras = framework("tf_keras")

    def leaky_relu(x):
        return keras.activations.relu(x, alpha=0.1)

    conv = keras.layers.Conv2D
    model = chain(keras, conv(4, 1), conv(4, 1, activation=leaky_relu, name="odd"), conv(4, 1))
    with pytest.raises(cnnscope.Error, match="layer 'odd' gives other values"):
        cnnscope.load(model)


def test_a_subclass_with_its_own_call_is_refused():
    keras = framework("keras")

    class Doubles(keras.Model):
        def call(self, x, training=None):
            return super().call(x) * 2

    x = keras.Input(X.shape[1:])
    with pytest.raises(cnnscope.Error, match="layer 'last' gives other values"):
        cnnscope.load(Doubles(x, keras.layers.ReLU(name="last")(x)))


@both_versions
def test_the_check_changes_nothing_and_allows_for_chance(version):
    keras = framework(version)
    x = keras.Input(X.shape[1:])
    y = keras.layers.BatchNormalization()(x, training=True)
    model = keras.Model(x, keras.layers.Dropout(0.5)(y, training=True))
    before = model.get_weights()
    cnnscope.load(model)
    assert all(map(np.array_equal, model.get_weights(), before))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_half_precision_is_no_difference(policy):
    keras = framework("keras")
    layers = [keras.layers.Dense(16, "tanh", dtype=policy) for _ in range(12)]
    assert len(cnnscope.load(chain(keras, *layers)).run(X)) == 12
