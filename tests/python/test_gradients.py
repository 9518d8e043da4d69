"""Gradients and the deconvnet and guided rules, against TensorFlow."""

import types

import cnnscope
import numpy as np
import pytest
from gradient_support import assert_same_gradient
from keras_models import application, randomized
from keras_support import framework, random_inputs
from onnx_support import model_of, node, noise, saved
from support import ROOT, assert_close

IMAGE, SEQUENCE, VOLUME = (9, 10, 4), (13, 4), (5, 6, 7, 2)
# Each is evaluated with Keras's layers and `ops` in scope, and x as its input.
LAYERS = [
    (IMAGE, "Conv2D(5, 3, strides=2, padding='same')(x)"),
    (IMAGE, "Conv2D(6, (2, 3), dilation_rate=2)(x)"),
    (IMAGE, "Conv2D(5, 1, strides=3)(x)"),
    ((16, 16, 32), "Conv2D(32, 3, padding='same', activation='relu')(x)"),
    (IMAGE, "SeparableConv2D(3, 3, strides=2, depth_multiplier=2)(x)"),
    (IMAGE, "DepthwiseConv2D(3, strides=2)(ZeroPadding2D(((0, 1), (2, 0)))(x))"),
    (IMAGE, "Conv2DTranspose(3, 3, strides=2, padding='same')(x)"),
    (SEQUENCE, "MaxPooling1D(3, 2)(Conv1D(3, 4, padding='causal', activation='relu')(x))"),
    (SEQUENCE, "UpSampling1D(3)(Conv1DTranspose(3, 2, strides=3)(x))"),
    (VOLUME, "MaxPooling3D(2, padding='same')(Conv3D(3, 3, strides=(1, 2, 1))(x))"),
    (VOLUME, "AveragePooling3D(2)(Conv3DTranspose(3, 2, strides=2)(x))"),
    (IMAGE, "MaxPooling2D(3, 2, padding='same')(ReLU(1.0)(x))"),
    (IMAGE, "AveragePooling2D(3, 2, padding='same')(x)"),
    (IMAGE, "GlobalMaxPooling2D()(x) * GlobalAveragePooling2D()(x)"),
    (IMAGE, "UpSampling2D((2, 3), interpolation='bilinear')(Cropping2D(((1, 2), (0, 3)))(x))"),
    (IMAGE, "Concatenate(axis=2)([x, Permute((1, 3, 2))(Reshape((9, 4, 10))(x))])"),
    (IMAGE, "PReLU(shared_axes=[1, 2])(BatchNormalization()(x))"),
    (IMAGE, "GroupNormalization(2)(LayerNormalization()(x))"),
    (IMAGE, "Softmax(axis=1)(x) + ops.log_softmax(x)"),
    (IMAGE, "Maximum()([x, Dense(4)(x)]) / (2 + ops.sin(Minimum()([x, Dense(4)(x)])))"),
    (IMAGE, "ops.where(x > 0, ops.sqrt(ops.abs(x) + 1), ops.power(ops.exp(x), x))"),
    (IMAGE, "ops.prod(x, axis=3) + ops.min(x, axis=3) + ops.log(ops.sum(x * x, axis=3))"),
    (SEQUENCE, "Dot(2)([x, Dense(4)(x)])"),
    (SEQUENCE, "GRU(3)(Bidirectional(LSTM(5, return_sequences=True))(x))"),
    ((4,), "RepeatVector(3)(x)"),
]
RECTIFIERS = ["relu", "relu6", "leaky_relu", "elu", "selu", "silu", "hard_silu", "gelu", "mish"]
OTHERS = ["sigmoid", "hard_sigmoid", "tanh", "softplus", "softsign"]


def loaded(model, folder):
    model.save(folder / "model.keras")
    return cnnscope.load(folder / "model.keras")


def tape_gradient(function, x):
    tf = framework("tensorflow")
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x).numpy()


@pytest.mark.parametrize(("shape", "expression"), LAYERS)
def test_a_layer_has_tensorflows_gradient(shape, expression, tmp_path):
    keras = framework("keras")
    x = keras.Input(shape)
    y = eval(expression, vars(keras.layers) | {"ops": keras.ops, "x": x})
    model = randomized(keras.Model(x, keras.layers.Dense(1)(keras.layers.Flatten()(y))))
    (values,) = random_inputs(model)
    got = loaded(model, tmp_path).explain(values, "gradient").values
    assert_close(got, tape_gradient(model, values), 5e-5)


def test_each_activation_follows_the_documented_rules(tmp_path):
    keras = framework("keras")
    x = keras.Input((200,))
    layers = keras.layers
    heads = [layers.Dense(1, name=a)(layers.Activation(a)(x)) for a in RECTIFIERS + OTHERS]
    model = randomized(keras.Model(x, heads))
    ours, values = loaded(model, tmp_path), 4 * noise((1, 200))
    for name in RECTIFIERS + OTHERS:
        g = model.get_layer(name).kernel.numpy().T
        slope = tape_gradient(keras.activations.get(name), values)
        rules = dict.fromkeys(["gradient", "deconvnet", "guided"], g * slope)
        if name in RECTIFIERS:
            rules |= {"deconvnet": g.clip(0), "guided": g.clip(0) * slope * (values > 0)}
        for method, want in rules.items():
            got = ours.explain(values, method, scores=name).values
            assert_close(got, want, 5e-5, f"{name} by {method}")


RELU6_OF_SUM = [node("Add", "x three", "a"), node("Clip", "a zero six", "b")]
SPELLINGS = {
    "swish": ([node("Sigmoid", "x", "a"), node("Mul", "x a", "f")], "silu"),
    "hard swish": (
        [*RELU6_OF_SUM, node("Mul", "x b", "c"), node("Div", "c six", "f")],
        "hard_silu",
    ),
    "hard sigmoid": ([*RELU6_OF_SUM, node("Div", "b six", "f")], "hard_sigmoid"),
    "relu6": ([node("Relu", "x", "a"), node("Min", "a six", "f")], "relu6"),
    "leaky": ([node("Mul", "x fifth", "a"), node("Max", "x a", "f")], "leaky_relu"),
    "mish": ([node("Softplus", "x", "a"), node("Tanh", "a", "b"), node("Mul", "b x", "f")], "mish"),
    "gelu": (
        [
            *(node("Div", "x root", "a"), node("Erf", "a", "b"), node("Add", "b one", "c")),
            *(node("Mul", "x c", "d"), node("Mul", "d half", "f")),
        ],
        "gelu",
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_activation_of_several_nodes_follows_the_same_rules(spelling, tmp_path):
    nodes, name = SPELLINGS[spelling]
    numbers = dict(zero=0.0, fifth=0.2, half=0.5, one=1.0, root=2**0.5, three=3.0, six=6.0)
    g, x = noise((1, 200), 1), 4 * noise((1, 200))
    model = model_of([*nodes, node("MatMul", "f w")], [1, 200], w=g.T, **numbers)
    ours = cnnscope.load(saved(model, tmp_path))
    slope = tape_gradient(framework("keras").activations.get(name), x)
    if name not in RECTIFIERS:
        assert_close(ours.explain(x, "deconvnet").values, g * slope, 5e-5)
        assert_close(ours.explain(x, "guided").values, g * slope, 5e-5)
        return
    assert_close(ours.explain(x, "guided").values, g.clip(0) * slope * (x > 0), 5e-5)
    assert_close(ours.explain(x, "deconvnet").values, g.clip(0), 5e-5)


def test_quantisation_lets_the_gradient_through(tmp_path):
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z", "f")]
    g, x = noise((1, 50), 1), noise((1, 50))
    model = model_of([*nodes, node("MatMul", "f w")], [1, 50], w=g.T, s=0.01, z=np.int8(0))
    got = cnnscope.load(saved(model, tmp_path)).explain(x, "gradient").values
    assert_close(got, g * ((x > -1.285) & (x < 1.275)), 1e-5)


@pytest.mark.parametrize("method", ["gradient", "guided", "deconvnet"])
@pytest.mark.parametrize("kind", ["dynamic", "static"])
def test_a_quantised_file_has_the_gradient_of_its_float_file(tmp_path, kind, method):
    from onnxruntime import quantization

    nodes = [
        node("Conv", "x k1", "c1"),
        node("Relu", "c1", "r"),
        node("Conv", "r k2", "c2"),
        node("Flatten", "c2", "f"),
        node("MatMul", "f w"),
    ]
    weights = {"k1": noise((8, 3, 3, 3), 1), "k2": noise((4, 8, 3, 3), 2), "w": noise((256, 3), 3)}
    model = model_of(nodes, [1, 3, 12, 12], 17, **{n: w / 8 for n, w in weights.items()})
    model.graph.output[0].type.tensor_type.elem_type = model.graph.input[
        0
    ].type.tensor_type.elem_type
    path, small = saved(model, tmp_path), tmp_path / "small.onnx"
    # Most pixels are black or white, which are the ends of the quantised range.
    x = noise((1, 3, 12, 12)).clip(0, 1)
    if kind == "dynamic":
        quantization.quantize_dynamic(path, small, weight_type=quantization.QuantType.QUInt8)
    else:
        samples = iter([{"x": x}])
        reader = types.SimpleNamespace(get_next=lambda: next(samples, None))
        quantization.quantize_static(path, small, reader)
    want, got = (
        cnnscope.load(file).explain(x, method, class_index=0).values for file in (path, small)
    )
    assert np.vdot(got, want) > 0.98 * np.linalg.norm(got) * np.linalg.norm(want)


def test_the_example_unet():
    path = ROOT / "examples/outlines.keras"
    model, ours = framework("keras").models.load_model(path), cnnscope.load(path)
    (x,) = ours.run(ROOT / "examples/cat.jpg", size=(48, 64)).inputs
    got = ours.explain(x, "gradient", layer="outlines", channel=0)
    y, x_at = got.units[0].at
    assert_same_gradient(got.values, tape_gradient(lambda v: model(v)[0, y, x_at, 0], x), "U-Net")


def test_a_published_nested_model(shared, monkeypatch):
    path = shared / "models/tfk_teachable_machine.h5"
    tf_keras = framework("tf_keras")
    model, ours = tf_keras.models.load_model(path, compile=False), cnnscope.load(path)
    (x,) = ours.run(shared / "images/cat.png").inputs
    model.layers[-1].layers[-1].activation = tf_keras.activations.linear
    got = ours.explain(x, "gradient")
    assert got.class_index == model(x).numpy().argmax()
    want = tape_gradient(lambda v: model(v)[0, got.class_index], x)
    assert_same_gradient(got.values, want, path.name)

    # What differs is ties alone: with each rectifier open where ours is, every value agrees.
    tf, layers = framework("tensorflow"), ours.run(x)
    by_name = {name.rpartition("/")[2]: layers[name] for name in layers}

    def gated_as_ours(layer, value):
        gate = (by_name[layer.name] > 0) & (by_name[layer.name] < 6)
        own = tf.nn.relu6(value).numpy()
        assert np.abs(own - by_name[layer.name])[gate != ((own > 0) & (own < 6))].sum() < 1e-3
        return value * gate + tf.stop_gradient(own - value * gate)

    monkeypatch.setattr(tf_keras.layers.ReLU, "call", gated_as_ours)
    assert_close(got.values, tape_gradient(lambda v: model(v)[0, got.class_index], x), 5e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MobileNetV2", "ResNet50", "EfficientNetB0", "DenseNet121"])
def test_a_keras_application(name, tmp_path):
    keras = framework("keras")
    model = randomized(application(keras, name, 96))
    ours, (x,) = loaded(model, tmp_path), random_inputs(model, 1)
    model.layers[-1].activation = keras.activations.linear
    got = ours.explain(x, "gradient")
    assert_same_gradient(got.values, tape_gradient(lambda v: model(v)[0, got.class_index], x), name)
