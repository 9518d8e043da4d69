"""The sampling operators against Keras and TensorFlow, their adjoints, and their errors."""

from concurrent.futures import ThreadPoolExecutor

import cnnscope
import numpy as np
import pytest
from cnnscope import ops
from numpy.testing import assert_array_equal
from ops_cases import cases, normal, numbers
from support import assert_close

TOLERANCE = 5e-5
INTERPOLATIONS = ["nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian"]
INTERPOLATIONS += ["mitchellcubic"]
NAMED = ("valid", "same")


@pytest.fixture(scope="module")
def keras():
    return pytest.importorskip("keras")


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def keras_options(case):
    """Keras takes strides or dilation, not both."""
    if max(case.strides) > 1:
        case.options["dilation"] = 1
    if case.rank == 3 and case.padding == "same":
        # TensorFlow 2.22's Conv3D disagrees with its own padding rule where a stride skips inputs.
        case.options["strides"] = tuple(map(min, case.strides, case.size))
    options = case.options
    return options["strides"], options["padding"], "channels_last", options["dilation"]


def test_conv_matches_keras(keras):
    for case in cases(90, 1):
        x, bias = case.x, normal(case.random, case.kernel.shape[-1])
        strides, padding, *rest = keras_options(case)
        if not isinstance(padding, str):
            x, padding = np.pad(x, [(0, 0), *padding, (0, 0)]), "valid"
        groups = zip(
            np.split(x, case.groups, -1), np.split(case.kernel, case.groups, -1), strict=True
        )
        want = np.concatenate([keras.ops.conv(*g, strides, padding, *rest) for g in groups], -1)
        got = ops.conv(case.x, case.kernel, bias, groups=case.groups, **case.options)
        assert_close(got, want + bias, TOLERANCE, case.name)


def test_causal_and_full_padding_match_numpy():
    random = np.random.default_rng(0)
    x, kernel = normal(random, 1, 20, 1), normal(random, 4, 1, 1)
    want = np.convolve(x.ravel(), kernel.ravel()[::-1])
    assert_close(ops.conv(x, kernel, padding="full").ravel(), want, TOLERANCE)
    assert_close(ops.conv(x, kernel, padding="causal").ravel(), want[:20], TOLERANCE)


def test_depthwise_pointwise_and_separable_match_keras(keras):
    for case in cases(30, 2, channels=(1, 2, 3, 9, 17), paddings=NAMED):
        channels, multiplier = case.x.shape[-1], int(case.random.integers(1, 4))
        depthwise = normal(case.random, *case.size, channels, multiplier)
        pointwise = normal(case.random, *[1] * case.rank, channels * multiplier, 7)
        bias = normal(case.random, 7)
        # A dense kernel that keeps the channels apart works in every rank, and for any strides.
        dense = np.einsum("...cm,cd->...cdm", depthwise, np.eye(channels, dtype=np.float32))
        dense = dense.reshape(*case.size, channels, -1)
        filtered = np.asarray(keras.ops.conv(case.x, dense, *keras_options(case)))
        mixed = np.asarray(keras.ops.conv(filtered, pointwise)) + bias
        for got, want in [
            (ops.depthwise_conv(case.x, depthwise, **case.options), filtered),
            (ops.pointwise_conv(filtered, pointwise, bias), mixed),
            (ops.separable_conv(case.x, depthwise, pointwise, bias, **case.options), mixed),
        ]:
            assert_close(got, want, TOLERANCE, case.name)
        if case.rank < 3 and len(set(case.strides)) == 1:
            want = keras.ops.depthwise_conv(case.x, depthwise, *keras_options(case))
            assert_close(filtered, want, TOLERANCE, case.name)


def test_conv_transpose_matches_keras(keras):
    for case in cases(45, 3, channels=(1, 2, 3, 16, 17), paddings=NAMED, most_extra=3):
        kernel = normal(case.random, *case.size, 5, case.x.shape[-1])
        case.options["dilation"] = 1  # TensorFlow cannot dilate this on a CPU.
        want = keras.ops.conv_transpose(case.x, kernel, case.strides, case.padding)
        assert_close(ops.conv_transpose(case.x, kernel, **case.options), want, TOLERANCE, case.name)


@pytest.mark.parametrize(
    ("size", "padding"), [(3, "same"), (3, "valid"), (5, "same"), (4, "valid")]
)
def test_output_padding_matches_keras(keras, size, padding):
    random = np.random.default_rng(size)
    x, kernel = normal(random, 1, 4, 5, 2), normal(random, size, size, 3, 2)
    got = ops.conv_transpose(x, kernel, strides=3, padding=padding, output_padding=(1, 2))
    assert_close(got, keras.ops.conv_transpose(x, kernel, 3, padding, (1, 2)), TOLERANCE)


def test_pooling_matches_keras(keras):
    for case in cases(60, 4, paddings=NAMED):
        options = {"strides": case.strides, "padding": case.padding}
        want = keras.ops.max_pool(case.x, case.size, **options)
        assert_array_equal(ops.max_pool(case.x, case.size, **options), want, case.name)
        want = keras.ops.average_pool(case.x, case.size, **options)
        assert_close(ops.average_pool(case.x, case.size, **options), want, TOLERANCE, case.name)


def test_switches_match_tensorflow(tf):
    for case in cases(45, 5, paddings=NAMED):
        if case.rank != 2:
            continue
        x = np.round(case.x)  # With ties.
        want, where = tf.nn.max_pool_with_argmax(x, case.size, case.strides, case.padding.upper())
        got = ops.max_pool_with_switches(x, case.size, strides=case.strides, padding=case.padding)
        assert_array_equal(got[0], want, case.name)
        assert_array_equal(got[1], where.numpy() // x.shape[-1], case.name)


def flat(array):
    return array.reshape(len(array), -1, array.shape[-1])


def test_max_unpool_puts_each_maximum_back():
    for case in cases(60, 6):
        options = case.options | {"dilation": 1, "ceil": bool(case.random.integers(2))}
        pooled, switches = ops.max_pool_with_switches(case.x, case.size, **options)
        assert_array_equal(np.take_along_axis(flat(case.x), flat(switches), 1), flat(pooled))
        want = np.zeros_like(case.x)
        np.put_along_axis(flat(want), flat(switches), flat(pooled), 1)
        got = ops.max_unpool(pooled, switches, case.size, output_shape=case.x.shape, **options)
        assert_array_equal(got, want, case.name)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_upsample_matches_tensorflow(tf, interpolation):
    random = np.random.default_rng(7)
    for channels in (1, 3, 16, 21):
        x, size = normal(random, 2, *numbers(random, 2, 1, 9), channels), numbers(random, 2, 1, 4)
        want = tf.image.resize(x, np.multiply(x.shape[1:3], size), interpolation)
        assert_close(ops.upsample(x, size, interpolation=interpolation), want, TOLERANCE)


def test_repeating_and_nails_are_exact(keras):
    for case in cases(30, 8, most_extra=2):
        layer = getattr(keras.layers, f"UpSampling{case.rank}D")
        want = layer(case.size if case.rank > 1 else case.size[0])(case.x)
        assert_array_equal(ops.upsample(case.x, case.size), want, case.name)
        assert_array_equal(ops.nearest_unpool(case.x, case.size), want, case.name)
        nails = np.zeros(want.shape, np.float32)
        nails[(slice(None), *(slice(None, None, k) for k in case.size))] = case.x
        assert_array_equal(ops.bed_of_nails_unpool(case.x, case.size), nails, case.name)


def test_upsample_repeats_any_axes():
    x = np.arange(9).reshape(1, 3, 3, 1)
    y = ops.upsample(x, size=(3, 2))
    assert y.shape == (1, 9, 6, 1)
    assert y[0, :3, :, 0].tolist() == [[0, 0, 1, 1, 2, 2]] * 3
    assert_array_equal(ops.upsample(x, (3, 2, 2), axes=(1, 2, 3)), y.repeat(2, 3))
    assert_array_equal(ops.upsample(x, (2, 3), axes=(-1, 0)), x.repeat(2, 3).repeat(3, 0))


def test_pixel_shuffle_matches_tensorflow(tf):
    for factor, channels in [(2, 1), (2, 3), (3, 16), (4, 5)]:
        x = normal(np.random.default_rng(9), 2, 3, 5, channels * factor**2)
        want = tf.nn.depth_to_space(x, factor).numpy()
        assert_array_equal(ops.pixel_shuffle(x, factor), want)
        assert_array_equal(ops.pixel_unshuffle(want, factor), x)


def assert_adjoint(x, image, adjoint, name):
    """⟨Ax, y⟩ = ⟨x, Aᵀy⟩, for a y that leans towards Ax, so that neither side is near zero."""
    y = image + image.std() * normal(np.random.default_rng(0), *image.shape)
    back = adjoint(y)
    assert back.shape == x.shape, name
    left, right = np.vdot(image.astype(float), y), np.vdot(x.astype(float), back)
    assert abs(left - right) <= 1e-5 * np.linalg.norm(image) * np.linalg.norm(y), name


def linear_operators(case):
    """Each as (name, input, its image, the adjoint)."""
    x, size, shape = case.x, case.size, {"output_shape": case.x.shape}
    options = case.options | {"groups": case.groups}
    image = ops.conv(x, case.kernel, **options)
    yield "conv", x, image, lambda y: ops.conv_transpose(y, case.kernel, **options, **shape)

    channels = x.shape[-1]
    depthwise = normal(case.random, *size, channels, int(case.random.integers(1, 3)))
    grouped = depthwise.reshape(*size, 1, -1)
    mix = normal(case.random, grouped.shape[-1], 5)

    def unfilter(y):
        return ops.conv_transpose(y, grouped, groups=channels, **case.options, **shape)

    filtered = ops.depthwise_conv(x, depthwise, **case.options)
    yield "depthwise", x, filtered, unfilter
    yield (
        "pointwise",
        filtered,
        ops.pointwise_conv(filtered, mix),
        lambda y: ops.pointwise_conv(y, mix.T),
    )
    image = ops.separable_conv(x, depthwise, mix, **case.options)
    yield "separable", x, image, lambda y: unfilter(ops.pointwise_conv(y, mix.T))

    pool = {"strides": case.strides, "padding": case.padding, "ceil": case.batch > 1}
    pool["count_padding"] = case.groups > 1
    image = ops.average_pool(x, size, **pool)
    yield "average", x, image, lambda y: ops.average_pool_adjoint(y, size, **pool, **shape)

    small, switches = ops.max_pool_with_switches(x, size)
    image = ops.max_unpool(small, switches, size, **shape)
    yield (
        "max_unpool",
        small,
        image,
        lambda y: np.take_along_axis(flat(y), flat(switches), 1).reshape(small.shape),
    )
    method = {"interpolation": str(case.random.choice(INTERPOLATIONS))}
    image = ops.upsample(small, size, **method)
    yield "upsample", small, image, lambda y: ops.upsample_adjoint(y, size, **method)
    yield "nearest", small, ops.nearest_unpool(small, size), lambda y: ops.upsample_adjoint(y, size)
    image = ops.bed_of_nails_unpool(small, size)
    yield "nails", small, image, lambda y: ops.average_pool(y, 1, strides=size)
    deep = normal(case.random, *small.shape[:-1], 2 * np.prod(size))
    order = {"order": str(case.random.choice(["tensorflow", "pytorch"]))}
    image = ops.pixel_shuffle(deep, size, **order)
    yield "shuffle", deep, image, lambda y: ops.pixel_unshuffle(y, size, **order)


def test_every_linear_operator_has_its_adjoint():
    for case in cases(120, 10, paddings=("valid", "same", "causal", "full", "amounts")):
        for name, *pair in linear_operators(case):
            assert_adjoint(*pair, f"{name} {case.name}")


def test_inputs_are_converted_and_never_shared_with_results():
    x = np.arange(32, dtype=np.float32).reshape(1, 4, 4, 2)
    want = ops.max_pool(x[:, ::-1].copy())
    for same in (x[:, ::-1], x[:, ::-1].astype(np.uint8), x[:, ::-1].tolist()):
        assert_array_equal(ops.max_pool(same, np.int64(2), strides=np.array([2, 2])), want)
    for unchanged in (ops.upsample(x, 1), ops.pixel_shuffle(x, 1), ops.average_pool(x, 1)):
        assert_array_equal(unchanged, x)
        assert not np.shares_memory(unchanged, x)
    assert ops.conv(x[:0], np.ones((3, 3, 2, 5))).shape == (0, 2, 2, 5)


def test_weights_changed_in_place_are_seen():
    x, kernel = np.ones((1, 3, 3, 1), np.float32), np.ones((3, 3, 1, 1), np.float32)
    assert ops.conv(x, kernel).item() == 9
    kernel *= 2
    assert ops.conv(x, kernel).item() == 18


def test_results_do_not_depend_on_threads():
    random = np.random.default_rng(11)
    x, kernel = normal(random, 1, 60, 60, 24), normal(random, 3, 3, 24, 40)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda n: ops.conv(x, kernel, threads=n), [1, 2, 3] * 2))
    for result in results:
        assert_array_equal(result, results[0])


X = np.ones((1, 4, 4, 2), np.float32)
K = np.ones((3, 3, 2, 2), np.float32)
SWITCHES = np.zeros(X.shape, np.int32)
ERRORS = {
    r"conv: the input must be \(batch, spatial": lambda: ops.conv(X[0, 0], K),
    "needs a kernel with 2 spatial axes": lambda: ops.conv(X, K[0]),
    "has 2 channels, but the kernel .* takes 1": lambda: ops.conv(X, K[:, :, :1]),
    "do not divide into 3 groups": lambda: ops.conv(X, K, groups=3),
    "groups must be from 1": lambda: ops.conv(X, K, groups=0),
    "a window of 5 does not fit an axis of 4": lambda: ops.conv(X, K, dilation=2),
    "strides must be from 1 .* not 0": lambda: ops.conv(X, K, strides=0),
    "strides has 3 numbers for 2 axes": lambda: ops.conv(X, K, strides=(1, 1, 1)),
    "strides takes whole numbers, not 1.5": lambda: ops.conv(X, K, strides=1.5),
    "there is no padding 'half'": lambda: ops.conv(X, K, padding="half"),
    "padding must be from 0": lambda: ops.conv(X, K, padding=-1),
    "a number or a pair": lambda: ops.conv(X, K, padding=[(1, 1, 1), 1]),
    "bias must have one value for each of 2": lambda: ops.conv(X, K, [1.0]),
    "real numbers": lambda: ops.conv(X * 1j, K),
    r"needs a kernel of \(spatial..., 2, mult": lambda: ops.depthwise_conv(X, K[:, :, :1]),
    "a pointwise kernel is": lambda: ops.pointwise_conv(X, K),
    "nothing to pool": lambda: ops.max_pool(X, 2, padding=2),
    "Name others with axes": lambda: ops.upsample(X, (3, 2, 2)),
    "names axis 3 twice": lambda: ops.upsample(X, 2, axes=(3, -1)),
    "no resize method 'cubic'": lambda: ops.upsample(X, interpolation="cubic"),
    "limit": lambda: ops.upsample(X, 10**6),
    "4 is no multiple of 3": lambda: ops.upsample_adjoint(X, 3),
    "2 channels do not divide": lambda: ops.pixel_shuffle(X, 2),
    "no order 'onnx'": lambda: ops.pixel_shuffle(X, 1, order="onnx"),
    "not both": lambda: ops.conv_transpose(X, K, output_shape=(6, 6), output_padding=0),
    "comes from an input of": lambda: ops.conv_transpose(X, K, output_shape=(7, 6)),
    "must be 2 spatial extents": lambda: ops.conv_transpose(X, K, output_shape=(1, 6, 6, 3)),
    "switch 64 is out of range.* 0 to 63": lambda: ops.max_unpool(X, SWITCHES + 64),
    "switch -1 is out of range": lambda: ops.max_unpool(X, SWITCHES - 1),
    "switch 4294967296 is out of range": lambda: ops.max_unpool(X, np.full(X.shape, 2**32)),
    "switches must be integers": lambda: ops.max_unpool(X, X),
    "need switches of that shape": lambda: ops.max_unpool(X, SWITCHES[:, 1:]),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_arguments_are_explained(message):
    with pytest.raises(cnnscope.Error, match=message):
        ERRORS[message]()
