"""Each TensorFlow Lite operator against the interpreter, or against its definition."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from flatbuffers import flexbuffers
from support import assert_close
from tflite_support import FORMS, Sketch, assert_matches, converted, interpreted, noise, schema

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
layers, v1 = keras.layers, tf.compat.v1
IMAGE = noise(1, 9, 12, 8)


def whole(x):
    return tf.cast(x * 20, tf.int32)


def arithmetic(x):
    y, positive = x[:, ::-1], tf.abs(x) + 0.5
    plain = [tf.exp, tf.sin, tf.cos, tf.floor, tf.math.ceil, tf.round, tf.sign, tf.square]
    pairs = [tf.maximum, tf.minimum, tf.subtract, tf.math.squared_difference, tf.atan2]
    tests = [tf.less, tf.less_equal, tf.greater, tf.greater_equal, tf.equal, tf.not_equal]
    return [
        *(f(x) for f in [*plain, tf.negative]),
        *(f(positive) for f in (tf.math.log, tf.sqrt, tf.math.rsqrt)),
        *(f(x, y) for f in pairs + tests),
        *(f(x, positive) for f in (tf.divide, tf.math.floordiv, tf.math.floormod)),
        *(f(whole(x), 7) for f in (tf.math.floordiv, tf.math.floormod, v1.div)),
        *(f(x > 0, y > 0) for f in (tf.logical_and, tf.logical_or, tf.math.logical_xor)),
        *(tf.cast(whole(x) * 9, kind) for kind in (tf.uint8, tf.bool, tf.float32)),
        positive**y,
        tf.add_n([x, y, positive]),
        tf.where(x > 0, x, y),
        tf.where(x[0, 0] > 0, x, 2.0),
        v1.where(x[0, :, 0, 0] > 0, x[0], y[0]),
    ]


def activations(x):
    nn = tf.nn
    plain = [nn.relu, nn.relu6, nn.elu, nn.sigmoid, nn.tanh, nn.softmax, nn.log_softmax]
    return [
        *(f(x) for f in plain),
        nn.leaky_relu(x, 0.3),
        x * nn.relu6(x + 3) / 6,
        tf.clip_by_value(x, -1, 1),
        tf.clip_by_value(x, 0, 1),
        x * tf.math.rsqrt(tf.reduce_sum(tf.square(x), -1, keepdims=True)),
        nn.lrn(x, 2, 1.5, 0.3, 0.6),
    ]


def reductions(x):
    sums = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    return [
        *(f(x, axes, keep) for f in sums for axes, keep in [([1, 2], False), (-1, True)]),
        *(f(x > 0.5, 3) for f in (tf.reduce_any, tf.reduce_all)),
        *(f(x, 2) for f in (tf.argmax, tf.argmin)),
        tf.reduce_mean(whole(x), 1),
        tf.cumsum(x, 2, exclusive=True, reverse=True),
    ]


def movement(x):
    margins = [[0, 0], [1, 2], [3, 0], [0, 1]]
    return [
        *(tf.pad(x, margins, mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")),
        tf.pad(x, margins, constant_values=0.5),
        *tf.split(x, 3, 2),
        *tf.split(x, [1, -1, 4], -1),
        tf.stack(tf.unstack(x, axis=1)[2:5], -2),
        tf.concat([x, x * 3], 1),
        tf.transpose(x, [0, 3, 1, 2]),
        tf.tile(x, [1, 2, 1, 3]),
        tf.reverse(x, [2]),
        tf.slice(x, [0, 1, 2, 0], [1, -1, 3, 4]),
        x[0, 7:1:-2, ..., tf.newaxis, 1:],
        tf.broadcast_to(x[:, :1], [2, 3, 12, 8]),
        tf.nn.depth_to_space(x, 2),
        tf.nn.space_to_depth(x, 3),
        tf.space_to_batch(x, [2, 3], [[1, 0], [2, 1]]),
        tf.batch_to_space(tf.reshape(x, [6, 3, 6, 8]), [2, 3], [[1, 0], [2, 1]]),
    ]


def indexing(x):
    values, places = tf.math.top_k(x[0, 0], 3)
    best = tf.argmax(x[0], 1, tf.int32)
    boxes = {"boxes": x[0, 0, :, :4], "scores": x[0, 1, :, 0], "max_output_size": 9}
    boxes |= {"iou_threshold": 0.1, "score_threshold": -1.0}
    return [
        values,
        tf.gather(x, [3, 0, 3], axis=2),
        tf.gather(x[0], best, axis=1, batch_dims=1),
        tf.gather_nd(x[0], places[:, :2]),
        tf.scatter_nd(places[:, :1], values, [8, 3]),
        tf.one_hot(places, 8, 2.0, -1.0, axis=1),
        tf.fill([2, 3], x[0, 0, 0, 0]),
        *tf.raw_ops.NonMaxSuppressionV4(**boxes, pad_to_max_output_size=True),
        *tf.raw_ops.NonMaxSuppressionV5(**boxes, soft_nms_sigma=0.0, pad_to_max_output_size=True),
    ]


def windows(x):
    ways = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    resizes = [v1.image.resize_bilinear, v1.image.resize_nearest_neighbor]
    pools = [tf.nn.max_pool2d, tf.nn.avg_pool2d]
    kernel, deep = noise(3, 2, 8, 24), noise(2, 3, 2, 4, 4)
    results = [f(x, size, **way) for f in resizes for size in [(18, 24), (4, 8)] for way in ways]
    for padding in ("SAME", "VALID"):
        results += [f(x, (3, 2), (2, 1), padding) for f in pools]
        results += [
            tf.nn.relu(tf.nn.conv2d(x, kernel, (2, 3), padding) + noise(24)),
            tf.nn.conv2d(x, kernel, 1, padding, dilations=(2, 3)),
            tf.nn.depthwise_conv2d(x, kernel, [1, 2, 2, 1], padding),
            tf.nn.conv3d(tf.reshape(x, [1, 9, 6, 4, 4]), deep, [1, 2, 1, 2, 1], padding),
        ]
        size = [1, 17, 36, 24] if padding == "SAME" else [1, 20, 35, 24]
        spread = tf.nn.conv2d_transpose(x, noise(3, 2, 24, 8), size, (2, 3), padding)
        results.append(tf.nn.relu(spread + noise(24, seed=1)))
    return [*results, tf.matmul(x[0], x[0], transpose_b=True), tf.matmul(x, noise(8, 160))]


@pytest.mark.parametrize(
    ("function", "forms"),
    [
        (arithmetic, "float"),
        (activations, "float int8"),
        (reductions, "float"),
        (movement, "float int8"),
        (indexing, "float"),
        (windows, "float dynamic int8"),
    ],
)
def test_operators(function, forms, tmp_path):
    for form in forms.split():
        assert_matches(converted(function, [IMAGE], form), [IMAGE], tmp_path)


def unet(x):
    near = layers.LeakyReLU()(layers.Conv2D(16, 3, padding="same")(x))
    x = layers.Conv2D(32, 3, padding="same", groups=2)(layers.AveragePooling2D()(near))
    x = layers.PReLU("uniform", shared_axes=[1, 2])(x)
    x = layers.Conv2DTranspose(16, 3, 2, "same", activation="relu", bias_initializer="uniform")(x)
    return layers.Conv2D(3, 1, activation="sigmoid")(layers.Concatenate()([x, near]))


def transformer(x):
    x = layers.Reshape((12, 48))(layers.Conv2D(48, 4, 4)(x))
    y = layers.LayerNormalization()(x)
    x += layers.MultiHeadAttention(3, 16)(y, y)
    x += layers.Dense(48)(layers.Dense(64, activation="gelu")(x))
    return layers.Dense(5, activation="softmax")(x[:, 0])


def reader(x):
    x = layers.Reshape((6, -1))(layers.Conv2D(4, 2, 2, activation="relu")(x))
    return layers.GRU(8)(layers.Bidirectional(layers.LSTM(8, return_sequences=True))(x))


@pytest.mark.parametrize(
    ("network", "form"),
    [*((unet, f) for f in FORMS), *((transformer, f) for f in FORMS[:4]), (reader, "float")],
)
def test_networks(network, form, tmp_path):
    keras.utils.set_random_seed(0)
    x = keras.Input((12, 16, 3))
    example = [noise(1, 12, 16, 3)]
    assert_matches(converted(keras.Model(x, network(x)), example, form), example, tmp_path)


def test_a_fused_lstm(tmp_path):
    keras.utils.set_random_seed(0)
    x = keras.Input((3, 32), batch_size=2)
    model = keras.Model(x, layers.LSTM(32, return_sequences=True, bias_initializer="uniform")(x))
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    for optimizations in ([], [tf.lite.Optimize.DEFAULT]):
        converter.optimizations = optimizations
        kinds = assert_matches(converter.convert(), [noise(2, 3, 32)], tmp_path)
        assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in kinds


def test_an_open_size(tmp_path):
    x = keras.Input((None, None, 3))
    y = layers.Conv2DTranspose(4, 3, 2, "same")(layers.Conv2D(4, 3, 2)(x))
    y = tf.image.resize(y, tf.shape(x)[1:3]) + tf.zeros_like(x[..., :1])
    y += tf.cast(tf.range(tf.shape(x)[2]), tf.float32)[:, None]
    model = keras.Model(x, layers.Dense(2)(tf.squeeze(tf.expand_dims(y, 1), 1)))
    contents = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    for shape in [(1, 9, 14, 3), (2, 20, 7, 3)]:
        assert_matches(contents, [noise(*shape)], tmp_path)


@pytest.mark.parametrize(("dtype", "zero"), [("uint8", 100), ("int8", -30)])
def test_halves_round_as_the_interpreter_does(dtype, zero, tmp_path):
    sketch, steps = Sketch(), {"dtype": dtype, "scale": 0.25, "zero": zero}
    x = sketch.add("QUANTIZE", [sketch.input(IMAGE.shape)], [sketch.tensor(IMAGE.shape, **steps)])
    window = dict.fromkeys(["strideW", "strideH", "filterWidth", "filterHeight"], 2)
    sketch.add("AVERAGE_POOL_2D", x, [sketch.tensor(**steps)], "Pool2D", **window)
    halves = np.round(IMAGE * 50) / 8
    got = sketch.load(tmp_path).run(halves)
    for name, right, _ in list(interpreted(bytes(sketch), [halves]).values())[1:]:
        np.testing.assert_array_equal(got[name], right)


def test_a_bias_is_on_the_scale_of_its_sums(tmp_path):
    sketch = Sketch()
    x = sketch.input(IMAGE.shape, "int8", scale=0.03)
    kernel = sketch.constant((noise(2, 1, 1, 8) * 30).astype("int8"), scale=[0.01, 0.02])
    bias = sketch.constant(np.int32([4000, -3000]), scale=[0.0004, 0.0005])
    y = sketch.tensor(dtype="int8", scale=0.05)
    sketch.add("CONV_2D", [x, kernel, bias], [y], "Conv2D", strideW=1, strideH=1)
    assert_matches(bytes(sketch), [IMAGE], tmp_path)
    # Converters for microcontrollers gave a bias its kernel's axis, which the interpreter refuses.
    right = sketch.load(tmp_path).run(IMAGE)["t3"]
    sketch.graph.tensors[bias].quantization.quantizedDimension = 3
    np.testing.assert_array_equal(sketch.load(tmp_path).run(IMAGE)["t3"], right)


@pytest.mark.parametrize("block", [(1, 1), (1, 4), (4, 4)])
def test_sparse_weights(block, tmp_path):
    kept = np.kron(noise(16 // block[0], 32 // block[1]) > 0.8, np.ones(block, "f"))
    x = keras.Input((32,), batch_size=1)
    model = keras.Model(x, layers.Dense(16, use_bias=False)(x))
    model.set_weights([(noise(16, 32) * kept).T])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.EXPERIMENTAL_SPARSITY]
    contents = converter.convert()
    assert any(t.sparsity for t in schema.ModelT.InitFromPackedBuf(contents).subgraphs[0].tensors)
    assert_matches(contents, [noise(1, 32)], tmp_path)


def test_operators_that_the_converter_seldom_writes(tmp_path):
    sketch = Sketch()
    x = sketch.input(IMAGE.shape)
    window = {"strideW": 2, "strideH": 1, "filterWidth": 3, "filterHeight": 2}
    sketch.add("L2_POOL_2D", [x], 1, "Pool2D", **window)
    sketch.add("L2_NORMALIZATION", [x], 1, "L2Norm")
    sketch.add("SOFTMAX", [x], 1, "Softmax", beta=0.3)
    sketch.add("RESHAPE", [x], 1, "Reshape", newShape=[-1, 4])
    sketch.add("GELU", [x], 1, "Gelu")
    sketch.add("GELU", [x], 1, "Gelu", approximate=True)
    sketch.add("RELU_0_TO_1", [x])
    sketch.add("SQUEEZE", [x], 1, "Squeeze")
    update, start = sketch.constant(noise(1, 2, 3, 4)), sketch.constant(np.int32([0, 8, 2, 1]))
    sketch.add("DYNAMIC_UPDATE_SLICE", [x, update, start])
    size, kernel = (
        sketch.constant(np.int32([1, 6, 3, 24, 2])),
        sketch.constant(noise(2, 3, 3, 2, 8)),
    )
    deep = sketch.add("RESHAPE", [x], 1, "Reshape", newShape=[1, 3, 3, 12, 8])
    strides = {"strideD": 2, "strideH": 1, "strideW": 2}
    sketch.add("CONV_3D_TRANSPOSE", [size, kernel, *deep], 1, "Conv3D", **strides)
    assert len(assert_matches(bytes(sketch), [IMAGE], tmp_path)) == 9


@pytest.mark.parametrize(("regular", "listed"), [(False, 1), (False, 2), (True, 1)])
def test_detection_post_processing(regular, listed, tmp_path):
    sketch = Sketch()
    anchors = np.random.default_rng(0).uniform(0.2, 0.6, (60, 4)).astype("f")
    inputs = [sketch.input((1, 60, 4)), sketch.input((1, 60, 4)), sketch.constant(anchors)]
    options = {"max_detections": 8, "max_classes_per_detection": listed, "num_classes": 3}
    options |= {"use_regular_nms": regular, "detections_per_class": 3}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.3}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    sketch.add("TFLite_Detection_PostProcess", inputs, 4, bytes(flexbuffers.Dumps(options)))
    # The second leaves places unused, which the interpreter need not fill.
    for shift in (0, -2.2):
        given = [noise(1, 60, 4), np.round(noise(1, 60, 4, seed=1) + shift, 1)]
        got = list(sketch.load(tmp_path).run(given).values())
        *right, count = (
            values for _, values, _ in list(interpreted(bytes(sketch), given).values())[2:]
        )
        assert got[3] == count and (count < 8) == (shift < 0)
        for ours, theirs in zip(got, right, strict=False):
            used = int(count[0]) * listed
            assert ours.shape == theirs.shape and not ours[:, used:].any()
            assert_close(ours[:, :used], theirs[:, :used])


@pytest.mark.parametrize(
    ("same", "size", "stride"),
    [(True, (2, 2), (2, 2)), (True, (3, 4), (2, 3)), (False, (3, 2), (1, 2))],
)
def test_mediapipe_operators_follow_their_definitions(same, size, stride, tmp_path):
    sketch, kernel, bias = Sketch(), noise(5, *size, 8), noise(5)
    fields = np.int32([1 if same else 2, *stride[::-1], *size[::-1], 0, -1, -1]).tobytes()
    x = sketch.input(IMAGE.shape)
    sketch.add("MaxUnpooling2D", sketch.add("MaxPoolingWithArgmax2D", [x], 2, fields), 1, fields)
    weights = [sketch.constant(kernel), sketch.constant(bias)]
    sketch.add("Convolution2DTransposeBias", [x, *weights], 1, fields[:12])
    maxima, places, unpooled, spread = sketch.load(tmp_path).run(IMAGE).values()

    extents, size, stride = np.array(IMAGE.shape[1:3]), np.array(size), np.array(stride)
    padding = np.maximum(size - (extents - 1) % stride - 1, 0) * same
    margins = [(p // 2, p - p // 2) for p in padding]
    padded = np.pad(IMAGE[0], [*margins, (0, 0)], constant_values=-np.inf)
    patches = np.lib.stride_tricks.sliding_window_view(padded, size, (0, 1))
    patches = patches[:: stride[0], :: stride[1]].reshape(*maxima.shape, -1)
    np.testing.assert_array_equal(maxima, patches.max(-1))
    np.testing.assert_allclose(places, patches.argmax(-1) + 0.1, 1e-6)

    right = np.zeros((1, *(maxima.shape[1:3] * size), 8), "f")
    for (_, *at, channel), place in np.ndenumerate(patches.argmax(-1)):
        row, column = at * stride + divmod(place, size[1])
        right[0, row, column, channel] = maxima[0, at[0], at[1], channel]
    np.testing.assert_array_equal(unpooled, right)

    right = np.zeros((*((extents - 1) * stride + size), 5)) + bias
    for at in itertools.product(*map(range, extents)):
        top, left = at * stride
        right[top : top + size[0], left : left + size[1]] += np.moveaxis(
            kernel @ IMAGE[0][at], 0, -1
        )
    crop = tuple(slice(a, n - b) for (a, b), n in zip(margins, right.shape, strict=False))
    assert_close(spread[0], right[crop])
