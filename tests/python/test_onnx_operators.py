"""Operators against ONNX Runtime, over seeded random settings and in their older forms."""

import itertools
import random

import cnnscope
import numpy as np
import onnx
import pytest
from onnx_support import assert_matches_runtime, model_of, node, noise, runtime_values, saved
from support import assert_close

SEEDS = range(60)
INT64_MAX = 2**63 - 1


def random_window(seed, dilates=True):
    """A generator, an input's spatial extents, and window attributes that fit them."""
    rng = random.Random(seed)
    axes = rng.choice([1, 2, 2, 3])
    kernel = [rng.randint(1, 4) for _ in range(axes)]
    window = {"kernel_shape": kernel, "strides": [rng.randint(1, 3) for _ in kernel]}
    padding = rng.choice(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    if padding == "NOTSET":
        window["pads"] = [rng.randrange(size) for size in kernel * 2]
        if dilates:
            window["dilations"] = [rng.randint(1, 2) for _ in kernel]
    else:
        window["auto_pad"] = padding
    if padding.startswith("SAME"):
        # ONNX Runtime pads by a negative amount where the stride is longer than the window.
        window["strides"] = list(map(min, window["strides"], kernel))
    return rng, [rng.randint(7, 12) for _ in kernel], window


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_convolutions(operator, tmp_path):
    for seed in SEEDS:
        rng, extents, window = random_window(seed)
        groups, ins, outs = rng.randint(1, 3), rng.choice([1, 2, 5]), rng.choice([1, 3, 17])
        channels = (outs * groups, ins)
        if operator == "ConvTranspose":
            channels = (ins * groups, outs)
            if "pads" in window:
                window["output_padding"] = [rng.randrange(step) for step in window["strides"]]
        model = model_of(
            [node(operator, "x w b", group=groups, **window)],
            [rng.randint(1, 2), ins * groups, *extents],
            opset=rng.choice([7, 11, 22]),
            w=noise([*channels, *window["kernel_shape"]], seed),
            b=noise(outs * groups),
        )
        assert_matches_runtime(model, tmp_path)


@pytest.mark.parametrize("size", [[9, 11], [10, 12], [11, 13], [12, 14]])
def test_transposed_convolution_to_a_given_size(size, tmp_path):
    layer = node("ConvTranspose", "x w", strides=[2, 2], output_shape=size)
    assert_matches_runtime(model_of([layer], [1, 2, 5, 6], w=noise([2, 3, 3, 3])), tmp_path)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool", "LpPool"])
def test_pooling(operator, tmp_path):
    for seed in SEEDS:
        rng, extents, window = random_window(seed)
        if "pads" in window:
            window["ceil_mode"] = rng.randint(0, 1)
        option = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}
        window[option[operator]] = rng.randint(1, 3) if operator == "LpPool" else rng.randint(0, 1)
        if window.get("count_include_pad") and window.get("ceil_mode"):
            # With dilation too, ONNX Runtime and the backend suite disagree: see docs/onnx.md.
            del window["dilations"]
        layer = node(operator, "x", "y i" if operator == "MaxPool" else "y", **window)
        assert_matches_runtime(model_of([layer], [2, 3, *extents], opset=22), tmp_path)


def test_unpooling_restores_the_pooled_positions(tmp_path):
    for seed in SEEDS:
        _, extents, window = random_window(seed, dilates=False)
        window.pop("auto_pad", None)
        shape = [2, 3, *extents]
        nodes = [node("MaxPool", "x", "p i", **window), node("MaxUnpool", "p i size", **window)]
        assert_matches_runtime(model_of(nodes, shape, size=shape), tmp_path, tolerance=0)


COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates", [*COORDINATES, "tf_half_pixel_for_nn", "tf_crop_and_resize"]
)
def test_resize(mode, coordinates, tmp_path):
    for seed in range(24):
        rng = random.Random(seed)
        options = {"mode": mode, "coordinate_transformation_mode": coordinates}
        if mode == "nearest":
            options["nearest_mode"] = rng.choice(ROUNDINGS)
        if mode == "cubic":
            options |= {"cubic_coeff_a": rng.choice([-0.5, -0.75]), "exclude_outside": seed % 2}
        stored = {"roi": [0, 0, 0.11, -0.13, 1, 1, 0.83, 1.07], "none": np.zeros(0, np.float32)}
        if seed % 3 == 0:
            stored["scales"] = [1.0, 1, *rng.choices([0.5, 0.75, 1.5, 2, 3, 0.6, 1.7], k=2)]
        else:
            stored["sizes"] = [1, 3, rng.randint(1, 7), rng.randint(14, 30)]
        inputs = "x roi scales" if "scales" in stored else "x roi none sizes"
        layer = node("Resize", inputs, extrapolation_value=7.0, **options)
        opset = 12 if coordinates == "tf_half_pixel_for_nn" else 19
        model = model_of([layer], [1, 3, rng.randint(8, 12), rng.randint(4, 13)], opset, **stored)
        assert_matches_runtime(model, tmp_path)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_resizing_breaks_ties_alike(coordinates, rounding, tmp_path):
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    for sizes in itertools.product([4, 18, 46], [9, 28, 82]):
        layer = node("Resize", "x _ _ sizes", **options)
        model = model_of([layer], [1, 1, 14, 30], sizes=[1, 1, *sizes])
        assert_matches_runtime(model, tmp_path, tolerance=0)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialiasing(mode, tmp_path):
    for height, width, outside in itertools.product([3, 8, 20], [5, 11], [0, 1]):
        layer = node("Resize", "x _ _ sizes", mode=mode, antialias=1, exclude_outside=outside)
        assert_matches_runtime(
            model_of([layer], [1, 2, 16, 17], sizes=[1, 2, height, width]), tmp_path
        )


STATISTICS = {name: noise(4, i) ** 2 + np.float32(0.1) for i, name in enumerate("abcd")}
OLDER_FORMS = [
    (7, node("Upsample", "x", scales=[1.0, 1.0, 2.0, 3.0]), {}),
    (7, node("Upsample", "x", scales=[1.0, 1.0, 1.5, 2.0], mode="linear"), {}),
    (9, node("Upsample", "x s", mode="linear"), {"s": [1, 1, 2, 2.5]}),
    (10, node("Resize", "x s"), {"s": [1, 1, 1.5, 2.5]}),
    (10, node("Resize", "x s", mode="linear"), {"s": [1, 1, 0.5, 2]}),
    (11, node("Resize", "x e e s"), {"e": np.zeros(0, np.float32), "s": [2, 4, 9, 4]}),
    (7, node("Clip", "x", min=-0.5, max=0.25), {}),
    (11, node("Clip", "x _ high"), {"high": 0.5}),
    (7, node("Pad", "x", pads=[0, 0, 1, -2, 0, 1, 2, 3], value=1.5), {}),
    (10, node("Pad", "x", pads=[0, 0, 1, 2, 0, 0, 2, 3], mode="reflect"), {}),
    (9, node("Slice", "x", starts=[1, -4], ends=[INT64_MAX, -1], axes=[1, 3]), {}),
    (10, node("Slice", "x a b c d"), {"a": [-1], "b": [-INT64_MAX], "c": [2], "d": [-2]}),
    (11, node("Split", "x", "y z", axis=1, split=[1, 3]), {}),
    (13, node("Split", "x", "y z", axis=-1), {}),
    (11, node("Unsqueeze", "x", axes=[-1, 1]), {}),
    (11, node("ReduceSum", "x", axes=[1, -1], keepdims=0), {}),
    (17, node("ReduceMean", "x", axes=[2, 3]), {}),
    (11, node("Softmax", "x"), {}),
    (12, node("LogSoftmax", "x", axis=2), {}),
    (13, node("Softmax", "x", axis=1), {}),
    (7, node("BatchNormalization", "x a b c d", spatial=1), STATISTICS),
    (9, node("InstanceNormalization", "x a b"), STATISTICS),
    (7, node("ImageScaler", "x", scale=0.5, bias=[1.0, 2.0, 3.0, 4.0]), {}),
    (7, node("Affine", "x", alpha=0.5, beta=2.0), {}),
    (7, node("ScaledTanh", "x", alpha=0.5, beta=2.0), {}),
    (7, node("ParametricSoftplus", "x", alpha=0.5, beta=2.0), {}),
    (7, node("Dropout", "x", ratio=0.3), {}),
    (7, node("LRN", "x", size=3, alpha=0.5), {}),
    (7, node("PRelu", "x s"), {"s": noise([4, 1, 1])}),
    (11, node("DepthToSpace", "x", blocksize=2, mode="CRD"), {}),
    (12, node("Einsum", "x w", equation="bchw,bkc->bkhw"), {"w": noise([2, 3, 4])}),
    (9, node("Scatter", "x i u", axis=2), {"i": [[[[4, 0]]]], "u": [[[[8.0, 9.0]]]]}),
]


@pytest.mark.parametrize(
    ("opset", "layer", "stored"), OLDER_FORMS, ids=[f"{n.op_type}-{v}" for v, n, _ in OLDER_FORMS]
)
def test_older_forms(opset, layer, stored, tmp_path):
    assert_matches_runtime(model_of([layer], [2, 4, 5, 6], opset, **stored), tmp_path)


def test_sequences(tmp_path):
    nodes = [
        node("SplitToSequence", "x two", "parts", axis=1),
        node("SequenceAt", "parts last", "a"),
        node("SequenceConstruct", "a a", "pair"),
        node("ConcatFromSequence", "pair", axis=1, new_axis=1),
    ]
    assert_matches_runtime(model_of(nodes, [1, 5, 3], two=2, last=-1), tmp_path)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("operator", ["Div", "Mod", "Mul", "Sub"])
def test_integers_follow_their_type(operator, dtype, tmp_path):
    nodes = [
        node("Cast", "x", "whole", to=onnx.TensorProto.INT32),
        node("Cast", "whole", "typed", to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))),
        node(operator, "typed seven"),
    ]
    model = model_of(nodes, [1, 200], seven=dtype(7))
    assert_matches_runtime(model, tmp_path, noise([1, 200]) * 300, tolerance=0)


def test_quantised_convolution(tmp_path):
    nodes = [
        node("QuantizeLinear", "x scale zero", "q"),
        node("QLinearConv", "q scale zero w steps w_zero out zero b", pads=[1] * 4),
    ]
    stored = {"scale": 0.03, "zero": np.uint8(120), "out": 0.11, "steps": [0.01, 0.02]}
    stored |= {"w": (noise([2, 3, 3, 3]) * 20).astype(np.int8), "w_zero": np.zeros(2, np.int8)}
    model = model_of(nodes, [1, 3, 6, 6], b=np.int32([500, -900]), **stored)
    assert_matches_runtime(model, tmp_path, tolerance=0)


def test_groups_that_start_inside_a_vector_in_a_run_too_large_for_the_caches(tmp_path):
    kernel, x = noise((192, 24, 3, 3)), noise((1, 192, 256, 256))
    nodes = [node("Conv", "x w", "y", group=8, pads=[1] * 4), node("Relu", "y", "z")]
    model = model_of(nodes, x.shape, 17, w=kernel)
    got = cnnscope.load(saved(model, tmp_path)).run(x)
    assert_close(got["y"], runtime_values(model, x, ["y"])["y"])
