"""What ONNX Runtime's optimiser and quantiser write, against that runtime."""

import cnnscope
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_support import assert_matches_runtime, model_of, node, noise, runtime_values, saved
from support import assert_close

IMAGE, TOKENS = [2, 4, 5, 4], [2, 5, 8]
RANDOM = np.random.default_rng(0)


def own(operator, inputs, outputs="y", **attributes):
    return node(operator, inputs, outputs, domain="com.microsoft", **attributes)


def codes(*shape, dtype=np.int8):
    return RANDOM.integers(0 if dtype == np.uint8 else -60, 60, shape).astype(dtype)


STORED = {
    "w": noise([4, 4, 3, 3], 1),
    "b": noise(4, 2),
    "m": noise([8, 8], 3),
    "v": noise(8, 4),
    "u": noise(8, 5),
    "qkv": noise([8, 24], 6) / 3,
    "qkv_b": noise(24, 7),
    "bias": noise([2, 2, 5, 5], 8),
    "s": 0.0313,
    "z": np.uint8(121),
    "t": 0.0577,
    "tz": np.uint8(97),
    "share": 1 / 256,
    "none": np.uint8(0),
    "s16": 1e-4,
    "z16": np.uint16(30000),
    "w8": codes(4, 4, 3, 3),
    "m8": codes(8, 8),
    "qkv8": codes(8, 24),
    "ws": 0.0021,
    "wz": np.int8(0),
    "ms": np.float32(RANDOM.uniform(0.002, 0.01, 8)),
    "mz": codes(8) // 20,
    "b32": codes(4, dtype=np.int32) * 50,
    "v32": codes(8, dtype=np.int32) * 50,
    "choice": noise(IMAGE, 9) > 0,
}
SAME = {"pads": [1] * 4}
POOL = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 1, 0, 1]}
FLOATS = [
    (IMAGE, own("FusedConv", "x w b", activation="Relu", strides=[2, 1])),
    (IMAGE, own("FusedConv", "x w b x", activation="Clip", activation_params=[-1.0, 2.0], **SAME)),
    (IMAGE, own("FusedConv", "x w", activation="HardSigmoid", activation_params=[0.1, 0.4])),
    ([3, 8], own("FusedGemm", "x m v", activation="LeakyRelu", activation_alpha=0.2, transB=1)),
    (TOKENS, own("FusedMatMul", "x x", alpha=0.5, transB=1)),
    (IMAGE, own("FusedMatMul", "x x", transA=1, transBatchA=1, transBatchB=1)),
    (TOKENS, own("Gelu", "x")),
    (TOKENS, own("BiasGelu", "x v")),
    (TOKENS, own("FastGelu", "x v")),
    (TOKENS, own("QuickGelu", "x")),
    (TOKENS, own("SkipLayerNormalization", "x x v u v", epsilon=0.1)),
    (TOKENS, own("SkipSimplifiedLayerNormalization", "x x v u", epsilon=0.1)),
    (TOKENS, node("SimplifiedLayerNormalization", "x v")),
    (TOKENS, own("Attention", "x qkv qkv_b", num_heads=2, unidirectional=1)),
    (TOKENS, own("Attention", "x qkv qkv_b _ _ bias", num_heads=2, qkv_hidden_sizes=[6, 6, 12])),
    (TOKENS, own("MultiHeadAttention", "x x x qkv_b _ bias", num_heads=2, scale=0.3)),
    (TOKENS, own("DynamicQuantizeMatMul", "x m8 ms mz v")),
    (TOKENS, own("MatMulIntegerToFloat", "q m8 s ms z mz v")),
    (TOKENS, own("QAttention", "q qkv8 qkv_b s ws _ z wz", num_heads=2)),
    ([3, 8], own("QGemm", "q s z m8 ms mz v32", alpha=0.5, transB=1)),
]
INTEGERS = [
    ([3, 8], own("QGemm", "q s z m8 ms mz v32 t tz")),
    (IMAGE, own("QLinearAdd", "q s z q t tz t tz")),
    (IMAGE, own("QLinearMul", "q s z q s tz t")),
    (IMAGE, own("QLinearSigmoid", "q s z share none")),
    (IMAGE, own("QLinearLeakyRelu", "q s z t tz", alpha=0.2)),
    (IMAGE, own("QLinearSoftmax", "q s z share none", axis=1, opset=13)),
    (IMAGE, own("QLinearSoftmax", "q s z share none", axis=2, opset=11)),
    (IMAGE, own("QLinearConcat", "t tz q s z q t z", axis=1)),
    (IMAGE, own("QLinearWhere", "choice q s z q t z t tz")),
    (IMAGE, own("QLinearGlobalAveragePool", "q s z share z")),
    (IMAGE, own("QLinearGlobalAveragePool", "q s z share z", channels_last=1)),
    (IMAGE, own("QLinearAveragePool", "q s z t tz", count_include_pad=1, **POOL)),
    (IMAGE, own("QLinearAveragePool", "q s z t tz", channels_last=1, **POOL)),
    (IMAGE, own("QLinearConv", "q s z w8 ws wz t tz b32", channels_last=1, **SAME)),
    (IMAGE, own("NhwcMaxPool", "q", **POOL)),
    (IMAGE, own("QuantizeLinear", "x s16 z16")),
]


def after_quantising(layer, shape):
    stored = {name: STORED[name] for name in {"s", "z", *layer.input} & set(STORED)}
    return model_of([node("QuantizeLinear", "x s z", "q"), layer], shape, 16, **stored)


@pytest.mark.parametrize(("shape", "layer"), FLOATS, ids=[n.op_type for _, n in FLOATS])
def test_fusions(shape, layer, tmp_path):
    assert_matches_runtime(after_quantising(layer, shape), tmp_path)


@pytest.mark.parametrize(("shape", "layer"), INTEGERS, ids=[n.op_type for _, n in INTEGERS])
def test_quantised_results_are_within_a_step(shape, layer, tmp_path):
    model, x = after_quantising(layer, shape), noise(shape)
    got = cnnscope.load(saved(model, tmp_path)).run(x)["y"]
    want = runtime_values(model, x)["y"]
    assert got.shape == want.shape
    assert len(np.unique(want)) > 4
    assert np.abs(got - want).max() <= 1
    assert np.mean(got != want) < 0.05


def test_sixteen_bits_there_and_back(tmp_path):
    nodes = [own("QuantizeLinear", "x s z", "q"), own("DequantizeLinear", "q s z")]
    assert_matches_runtime(model_of(nodes, IMAGE, s=1e-4, z=np.int16(-300)), tmp_path)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["_", "zeros"])
def test_weights_of_few_bits(bits, zeros, tmp_path):
    layer = own("MatMulNBits", f"x w scales {zeros} _ b", K=40, N=4, bits=bits, block_size=16)
    stored = {
        "w": RANDOM.integers(0, 256, [4, 3, 2 * bits], np.uint8),
        "zeros": RANDOM.integers(0, 256, [4, -(-3 * bits // 8)], np.uint8),
    }
    model = model_of([layer], [2, 3, 40], scales=noise([4, 3]), b=noise(4), **stored)
    assert_matches_runtime(model, tmp_path)


@pytest.mark.parametrize("columns", [[], [12]])
def test_a_dynamically_quantised_lstm(columns, tmp_path):
    inputs = "x w r b _ _ _ _ scale zero scale zero"
    layer = own("DynamicQuantizeLSTM", inputs, direction="bidirectional", hidden_size=3)
    stored = {"w": codes(2, 5, 12), "r": codes(2, 3, 12), "zero": np.zeros([2, *columns], np.int8)}
    scale = 0.01 + np.abs(noise([2, *columns], 1)) / 100
    model = model_of([layer], [4, 1, 5], b=noise([2, 24]), scale=scale, **stored)
    assert_matches_runtime(model, tmp_path)


def test_an_optimised_file_keeps_its_weights_and_its_input_layout(tmp_path):
    nodes = [
        node("Transpose", "x", "planes", perm=[0, 3, 1, 2]),
        node("Conv", "planes w b", "sum"),
        node("Relu", "sum"),
    ]
    original = model_of(nodes, [1, 4, 4, 4], w=STORED["w"], b=STORED["b"])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path := tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(original.SerializeToString(), options)
    assert "FusedConv" in [layer.op_type for layer in onnx.load(path).graph.node]
    model, plain = cnnscope.load(path), cnnscope.load(saved(original, tmp_path))
    picture = RANDOM.integers(0, 256, [4, 4, 4], np.uint8)
    assert_close(model.run(picture)["y"], plain.run(picture)["y"], 1e-6)
    assert_close(model.filters().values, plain.filters().values, 0)


def test_a_file_for_one_processor_is_refused(tmp_path):
    model = model_of([node("ReorderInput", "x", domain="com.microsoft.nchwc")], IMAGE)
    with pytest.raises(cnnscope.Error, match="ORT_ENABLE_EXTENDED"):
        cnnscope.load(saved(model, tmp_path))
