"""LSTM, GRU and the simple RNN, against Keras and ONNX Runtime."""

import itertools
import random

import cnnscope
import numpy as np
import pytest
from keras_support import both_versions, check_model, framework
from onnx_support import assert_matches_runtime, model_of, node, noise, saved

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.mark.parametrize("operator", GATES)
def test_onnx_cells(operator, tmp_path):
    for seed in range(36):
        rng = random.Random(seed)
        direction = ["forward", "reverse", "bidirectional"][seed % 3]
        ways, width = 1 + (seed % 3 == 2), 4 * GATES[operator]
        optional = {
            "b": noise([ways, 2 * width], 3),
            "lengths": np.int32([5, 2, 3]),
            "h": noise([ways, 3, 4], 4),
        }
        settings = {"clip": 0.8} if seed % 5 == 0 else {}
        if operator == "LSTM":
            optional |= {"c": noise([ways, 3, 4], 5), "p": noise([ways, 12], 6)}
            settings["input_forget"] = seed % 4 == 0
        if operator == "GRU":
            settings["linear_before_reset"] = seed % 2
        if seed % 7 < 2:
            names = ["HardSigmoid", "LeakyRelu", "Softsign"][: max(GATES[operator] - 1, 1)]
            settings["activations"] = names * ways
            settings["activation_alpha"] = [0.3, 0.1, 0.25, 0.2][: min(len(names), 2) * ways]
            settings["activation_beta"] = [0.4, 0.6][:ways]
        stored = {name: values for name, values in optional.items() if rng.random() < 0.6}
        inputs = " ".join(name if name in stored else "_" for name in optional)
        outputs = "y state cell" if operator == "LSTM" else "y state"
        layer = node(
            operator, f"x w r {inputs}", outputs, hidden_size=4, direction=direction, **settings
        )
        kernels = {"w": noise([ways, width, 6], 1) / 2, "r": noise([ways, width, 4], 2) / 2}
        assert_matches_runtime(model_of([layer], [5, 3, 6], **kernels, **stored), tmp_path)


def test_too_many_steps_skip_only_that_layer(tmp_path):
    nodes = [node("Relu", "x", "a"), node("RNN", "a w w", hidden_size=1)]
    model = model_of(nodes, [5000, 1, 1], w=noise([1, 1, 1]))
    layers = cnnscope.load(saved(model, tmp_path)).run(noise([5000, 1, 1]))
    assert list(layers) == ["a"]
    assert "limit of 4096" in layers.skipped["y"]


@both_versions
def test_keras_cells(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    x, h = keras.Input((5, 3)), keras.Input((4,))
    outputs = [
        layers.GRU(4, reset_after=False, recurrent_activation="hard_sigmoid")(x),
        layers.LSTM(4, activation=None, use_bias=False, dropout=0.5)(x),
        layers.LSTM(4)(x, initial_state=[h, h * 2]),
        layers.GRU(4)(x, initial_state=h),
        layers.RNN(layers.GRUCell(2), return_sequences=True)(x),
        layers.Bidirectional(layers.GRU(4))(x, initial_state=[h, h * 2]),
        layers.Bidirectional(layers.LSTM(2), backward_layer=layers.GRU(3, go_backwards=True))(x),
    ]
    for kind, flag in itertools.product([layers.LSTM, layers.GRU, layers.SimpleRNN], [False, True]):
        outputs += kind(2, return_sequences=True, return_state=True, go_backwards=flag)(x)
    for i, mode in enumerate(["concat", "sum", "ave", "mul", None]):
        backwards = i == 2 and version == "tf_keras"  # Keras 3 cannot make this one
        inner = layers.LSTM(2, return_sequences=i != 1, return_state=True, go_backwards=backwards)
        outputs += layers.Bidirectional(inner, merge_mode=mode)(x)
    check_model(keras.Model([x, h], outputs), tmp_path)


@both_versions
def test_masks_are_refused(version, tmp_path):
    keras = framework(version)
    x, mask = keras.Input((5, 3)), keras.Input((5,), dtype="bool")
    outputs = [
        keras.layers.LSTM(2, name="implicit")(keras.layers.Masking()(x)),
        keras.layers.GRU(2, name="explicit")(x, mask=mask),
        keras.layers.ReLU()(x),
    ]
    keras.Model([x, mask], outputs).save(tmp_path / "model.keras")
    model = cnnscope.load(tmp_path / "model.keras")
    skipped = model.run([noise([1, 5, 3]), np.ones([1, 5], np.float32)]).skipped
    assert "implicit" in skipped
    assert "mask" in skipped["explicit"]
