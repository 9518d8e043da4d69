"""Arithmetic written on tensors: keras.ops nodes, TFOpLambda and TensorFlowOpLayer."""

import base64

import cnnscope
import numpy as np
from keras_support import assert_same_layers, check_model, entry, framework, write_h5

SHAPE = (6, 4, 8)


def python_operators(x, y):
    positive = abs(x) + 0.5
    return [
        (x + y) * 2.0 - y / positive,
        1 - x,
        2 / positive,
        -x * np.arange(8, dtype=np.float32),
        positive**1.5,
        x // positive,
        x % positive,
        x[:, 1:-1, ::2],
        x[:, ::-1, 3:0:-2, -1],
        x[:, None, :, 2],
        x[..., :3],
        x[..., None, 0],
    ]


def test_keras_ops(tmp_path):
    keras = framework("keras")
    ops = keras.ops
    x, y = inputs = [keras.Input(SHAPE), keras.Input(SHAPE)]
    positive = ops.square(x) + 0.1
    of_one = "exp abs sin cos erf sign floor ceil round tanh sigmoid relu relu6 elu selu celu gelu"
    of_one += " silu hard_silu hard_sigmoid hard_tanh leaky_relu softplus softsign log_sigmoid"
    of_one += " softmax log_softmax stop_gradient copy normalize tanh_shrink soft_shrink glu"
    of_one += " hard_shrink squareplus sparse_plus sparse_sigmoid sparsemax"
    of_one += " erfc arctan sinh cosh arcsinh"
    outputs = python_operators(x, y)
    outputs += [getattr(ops, name)(x) for name in of_one.split()]
    outputs += [getattr(ops, name)(positive) for name in ("sqrt", "rsqrt", "log", "reciprocal")]
    for name in ("maximum", "minimum", "less", "less_equal", "greater", "greater_equal", "equal"):
        outputs.append(getattr(ops, name)(x, y))
    for name in ("mean", "sum", "max", "min", "amax", "amin", "prod", "var", "std"):
        outputs.append(getattr(ops, name)(x, axis=(1, 2), keepdims=name < "mi"))
    outputs += [
        ops.argmax(x, axis=-1),
        ops.argmin(x, axis=1),
        ops.logical_or(ops.logical_and(x > 0, y > 0), ops.logical_not(ops.not_equal(x, y))),
        ops.divide_no_nan(x, ops.relu(y)),
        ops.where(x > y, x, 0.5),
        ops.clip(x, -0.5, 1),
        ops.cast(ops.cast(x * 3, "int32"), "float32"),
        ops.threshold(x, 0.3, -2.0),
        keras.activations.relu(x, negative_slope=0.1, max_value=1.0),
        ops.matmul(x, ops.swapaxes(y, 2, 3)),
        ops.einsum("bhwc,bhvc->bwv", x, y),
        ops.concatenate([x, y], axis=2),
        ops.stack([x, y], axis=-1),
        *ops.split(x, 2, axis=-1),
        *ops.split(x, [1, 4], axis=1),
        *ops.unstack(x, axis=2),
        ops.reshape(x, (-1, 24, 8)),
        ops.squeeze(ops.expand_dims(x, 2), 2),
        ops.transpose(x, (0, 3, 1, 2)),
        ops.moveaxis(x, 1, -1),
        ops.pad(x, ((0, 0), (1, 2), (0, 1), (0, 0)), constant_values=2.0),
        ops.pad(x, ((0, 0), (2, 1), (1, 1), (0, 0)), mode="reflect"),
        ops.tile(x, (1, 2, 1, 3)),
        ops.repeat(x, 2, axis=1),
        ops.flip(x, 2),
        ops.roll(x, (2, -1), (1, 2)),
        ops.take(x, [2, 1, 0], axis=-1),
        *ops.top_k(x, 3),
        ops.take(x, ops.argmax(y[:, 0], axis=1), axis=1),
        ops.take_along_axis(x, ops.top_k(y, 3)[1], axis=-1),
        ops.take_along_axis(x, ops.argmax(y[..., :1], axis=2, keepdims=True), axis=2),
        ops.arctan2(x, y),
        ops.arccosh(positive + 1),
        *(f(ops.tanh(x) * 0.9) for f in (ops.arcsin, ops.arccos, ops.arctanh, ops.tan)),
        ops.slice(x, (0, 1, 0, 2), (2, 3, 4, 2)),
        ops.broadcast_to(x[:, :1], (2, 3, 4, 8)),
        ops.image.resize(x, (9, 3)),
    ]
    check_model(keras.Model(inputs, outputs), tmp_path)


def test_tensorflow_functions(tmp_path):
    keras, tf = framework("tf_keras"), framework("tensorflow")
    x, y = inputs = [keras.Input(SHAPE), keras.Input(SHAPE)]
    positive = tf.square(x) + 0.1
    size = tf.shape(x)
    outputs = python_operators(x, y)
    for name in ("exp", "sin", "cos", "erf", "sign", "floor", "ceil", "round", "tanh", "sigmoid"):
        outputs.append(getattr(tf.math, name)(x))
    for name in ("erfc", "atan", "sinh", "cosh", "asinh"):
        outputs.append(getattr(tf.math, name)(x))
    for name in [
        "relu",
        "relu6",
        "leaky_relu",
        "elu",
        "selu",
        "gelu",
        "silu",
        "softplus",
        "softsign",
        "softmax",
    ]:
        outputs.append(getattr(tf.nn, name)(x))
    outputs += [getattr(tf.math, name)(positive) for name in ("sqrt", "rsqrt", "log", "reciprocal")]
    for name in ("maximum", "minimum", "squared_difference", "less", "greater_equal", "divide"):
        outputs.append(getattr(tf.math, name)(x, y))
    for name in ("mean", "sum", "max", "min", "prod", "variance", "std"):
        outputs.append(getattr(tf.math, f"reduce_{name}")(x, axis=[1, 2], keepdims=name < "mi"))
    outputs += [
        tf.identity(tf.stop_gradient(x)),
        tf.nn.log_softmax(x, axis=1),
        tf.argmax(x, axis=-1),
        tf.add_n([x, y, x]),
        tf.nn.bias_add(x, np.arange(8, dtype=np.float32)),
        tf.where(x > y, x, 0.5),
        tf.clip_by_value(x, -0.5, 1),
        tf.cast(tf.cast(x * 3, tf.int32), tf.float32),
        tf.math.l2_normalize(x, axis=-1),
        tf.matmul(x, y, transpose_b=True),
        tf.concat([x, y], axis=2),
        tf.stack([x, y], axis=-1),
        *tf.split(x, 2, axis=-1),
        *tf.split(x, [1, -1, 2], axis=1),
        *tf.unstack(x, axis=2),
        tf.reshape(x, (size[0], size[1] * size[2], -1)),
        tf.squeeze(tf.expand_dims(x, 2), 2),
        tf.transpose(x, (0, 3, 1, 2)),
        tf.pad(x, ((0, 0), (1, 2), (0, 1), (0, 0)), constant_values=2.0),
        tf.pad(x, ((0, 0), (2, 1), (1, 1), (0, 0)), "SYMMETRIC"),
        tf.tile(x, (1, 2, 1, 3)),
        tf.repeat(x, 2, axis=1),
        tf.reverse(x, [2]),
        tf.roll(x, 2, 1),
        tf.gather(x, [2, 1, 0], axis=-1),
        *tf.math.top_k(x, 3),
        tf.gather(x, tf.math.top_k(y, 3)[1], batch_dims=3),
        tf.gather(x, tf.argmax(y[:, 0], axis=1), batch_dims=1, axis=2),
        tf.gather_nd(x, tf.argmax(y[..., :2], axis=2), batch_dims=1),
        tf.math.atan2(x, y),
        tf.math.acosh(positive + 1),
        *(f(tf.tanh(x) * 0.9) for f in (tf.asin, tf.acos, tf.atanh, tf.tan)),
        tf.slice(x, (0, 1, 0, 2), (-1, 3, 4, 2)),
        tf.strided_slice(x, (0, 1), (0, 5), (1, 2), end_mask=1),
        tf.nn.depth_to_space(x, 2),
        tf.nn.space_to_depth(x, 2),
        tf.image.resize(x, size[1:3] * 2, method="nearest"),
        tf.compat.v1.image.resize_bilinear(x, (9, 7), align_corners=True),
        tf.compat.v1.image.resize_bilinear(x, (9, 7)),
        tf.compat.v1.image.resize_nearest_neighbor(x, (9, 7)),
        keras.applications.vgg16.preprocess_input(x[..., :3]),
    ]
    check_model(keras.Model(inputs, outputs), tmp_path, [".h5"])


def test_tensorflow_op_layers(tmp_path):
    """TensorFlow 2.0 to 2.3 saved graph nodes. Today's tf.keras still loads them."""
    keras = framework("tf_keras")
    real, whole = {"type": "DT_FLOAT"}, {"type": "DT_INT32"}

    def text(value):
        return {"s": base64.b64encode(value.encode()).decode()}

    def masks(**values):
        names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
        return {f"{name}_mask": {"i": str(values.get(name, 0))} for name in names}

    margins = [[0, 0], [1, 2], [2, 0], [0, 0]]
    nodes = [
        ("AddV2", 2, {}, {}),
        ("Sub", 1, {"0": 1.0}, {}),
        ("RealDiv", 1, {"1": 127.5}, {}),
        ("LeakyRelu", 1, {}, {"alpha": {"f": 0.125}}),
        ("Mean", 1, {"1": [1, 2]}, {"Tidx": whole, "keep_dims": {"b": True}}),
        ("ConcatV2", 2, {"2": -1}, {"N": {"i": "2"}, "Tidx": whole}),
        ("Pack", 2, {}, {"N": {"i": "2"}, "axis": {"i": "1"}}),
        ("Split", 1, {"0": 3}, {"num_split": {"i": "2"}}),
        ("Transpose", 1, {"1": [0, 3, 1, 2]}, {"Tperm": whole}),
        ("MirrorPad", 1, {"1": margins}, {"Tpaddings": whole, "mode": text("REFLECT")}),
        ("BiasAdd", 1, {"1": [0.5] * 8}, {"data_format": text("NHWC")}),
        ("DepthToSpace", 1, {}, {"block_size": {"i": "2"}, "data_format": text("NHWC")}),
        ("ResizeBilinear", 1, {"1": [9, 7]}, {"half_pixel_centers": {"b": True}}),
        ("ResizeNearestNeighbor", 1, {"1": [9, 7]}, {"align_corners": {"b": True}}),
        (
            "StridedSlice",
            1,
            {"1": [0, 1, 0], "2": [0, 2, 0], "3": [1, 1, -1]},
            {"Index": whole, **masks(ellipsis=1, shrink_axis=2, begin=4, end=4)},
        ),
    ]
    layers = [entry("InputLayer", "x", batch_input_shape=[None, *SHAPE]) | {"inbound_nodes": []}]
    for op, tensors, constants, attributes in nodes:
        operands = [f"operand{i}" for i in range(tensors + len(constants))]
        node = {"name": op, "op": op, "input": operands, "attr": {"T": real, **attributes}}
        layer = entry("TensorFlowOpLayer", op, node_def=node, constants=constants)
        layers.append(layer | {"inbound_nodes": [[["x", 0, 0, {}]] * tensors]})
    config = {
        "name": "model",
        "layers": [layer | {"name": layer["config"]["name"]} for layer in layers],
        "input_layers": [["x", 0, 0]],
        "output_layers": [[node[0], 0, 0] for node in nodes],
    }
    model = {"class_name": "Model", "config": config}
    path = write_h5(tmp_path / "model.h5", model, keras_version="2.3.0-tf")
    x = np.random.default_rng(0).standard_normal((2, *SHAPE), dtype=np.float32)
    results = keras.models.load_model(path).predict_on_batch(x)
    want = {node[0]: result for node, result in zip(nodes, results, strict=True)}
    assert_same_layers(cnnscope.load(path).run(x), want)
