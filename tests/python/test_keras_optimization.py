"""TensorFlow Model Optimization's wrappers, against TensorFlow's own operations."""

import cnnscope
import numpy as np
import pytest
from keras_support import entry, framework, sequential, write_h5
from onnx_support import noise
from support import assert_close

X, KERNEL, BIAS = noise([2, 5, 5, 3]), noise([3, 3, 3, 4], 1) / 3, noise(4, 2)


def run(folder, layer, weights):
    named = {f"w/{name}:0": values for name, values in weights.items()}
    config = sequential(X.shape[1:], layer)
    path = write_h5(folder / "model.h5", config, {"w": named}, keras_version="2.13.1")
    return cnnscope.load(path).run(X)


def convolution(activation):
    return entry("Conv2D", "conv", filters=4, kernel_size=[3, 3], activation=activation)


def wrapper(layer, scheme, **settings):
    config = {"class_name": scheme, "config": settings}
    return entry("QuantizeWrapperV2", "w", layer=layer, quantize_config=config)


def fake_quantized(x, low, high, **settings):
    functions = framework("tensorflow").quantization
    if np.ndim(low):
        return functions.fake_quant_with_min_max_vars_per_channel(x, low, high, **settings)
    return functions.fake_quant_with_min_max_vars(x, low, high, **settings)


def test_pruning_applies_its_mask(tmp_path):
    mask = np.float32(noise(KERNEL.shape, 3) > 0)
    layer = entry("PruneLowMagnitude", "w", layer=convolution("relu"), block_size=[1, 1])
    weights = {"kernel": KERNEL, "bias": BIAS, "mask": mask, "threshold": 0.1, "pruning_step": 7}
    want = framework("tensorflow").nn.conv2d(X, KERNEL * mask, 1, "VALID") + BIAS
    assert_close(run(tmp_path, layer, weights)["w"], np.maximum(want, 0), 1e-6)


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "gelu", "NoOpActivation"])
@pytest.mark.parametrize("bits", [8, 4])
def test_a_quantised_convolution(activation, bits, tmp_path):
    tf = framework("tensorflow")
    name = {"class_name": activation, "config": {}} if activation[0] == "N" else activation
    inner = convolution({"class_name": "QuantizeAwareActivation", "config": {"activation": name}})
    settings = {"weight_attrs": ["kernel"], "activation_attrs": ["activation"]}
    if bits != 8:
        settings |= {"num_bits_weight": bits, "num_bits_activation": bits}
    layer = wrapper(inner, f"Default{8 if bits == 8 else 'N'}BitConvQuantizeConfig", **settings)
    reach = np.float32([0.5, 0.7, 1, 1.3])
    weights = {"kernel": KERNEL, "bias": BIAS, "optimizer_step": -1}
    weights |= {"kernel_min": -reach, "kernel_max": reach}
    kernel = fake_quantized(KERNEL, -reach, reach, num_bits=bits, narrow_range=True)
    want = tf.nn.conv2d(X, kernel, 1, "VALID") + BIAS
    if activation in ("sigmoid", "gelu"):
        weights |= {"pre_activation_min": -2.1, "pre_activation_max": 3.0}
        want = fake_quantized(want, -2.1, 3.0, num_bits=bits)
    want = getattr(tf.nn, activation, tf.identity)(want)
    if activation in ("relu", "gelu"):
        weights |= {"post_activation_min": -0.13, "post_activation_max": 2.3}
        want = fake_quantized(want, -0.13, 2.3, num_bits=bits)
    assert_close(run(tmp_path, layer, weights)["w"], want.numpy(), 1e-5)


@pytest.mark.parametrize(("low", "high"), [(-1.3, 0.9), (0.2, 1.0), (0.0, 0.0)])
def test_ranges_are_moved_to_hold_zero(low, high, tmp_path):
    settings = {"num_bits": 8, "per_axis": False, "symmetric": False, "narrow_range": False}
    first = entry("QuantizeLayer", "w", quantizer=entry("AllValuesQuantizer", "", **settings))
    got = run(tmp_path, first, {"w_min": low, "w_max": high, "optimizer_step": -1})
    np.testing.assert_allclose(got["w"], fake_quantized(X, low, high), atol=1e-6)

    last = wrapper(
        entry("Activation", "a", activation="relu"), "Default8BitActivationQuantizeConfig"
    )
    got = run(tmp_path, last, {"optimizer_step": -1, "output_min": low, "output_max": high})
    np.testing.assert_allclose(got["w"], fake_quantized(np.maximum(X, 0), low, high), atol=1e-6)


def test_a_users_own_scheme_is_refused(tmp_path):
    config = sequential((3,), entry("ReLU", "a"), wrapper(entry("ReLU", "b"), "MyConfig"))
    path = write_h5(tmp_path / "model.h5", config, keras_version="2.13.1")
    assert "MyConfig" in cnnscope.load(path).run(noise([1, 3])).skipped["w"]
