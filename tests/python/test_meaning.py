"""Every command reads a model's input, layers and outputs in the same way."""

import cnnscope
import numpy as np
import pytest
from keras_support import framework
from onnx_support import model_of, node, noise, runtime_values, saved
from scan_support import save_pictures
from sheet_support import manifest_of
from support import ROOT, run_program

CAT = ROOT / "examples/cat.jpg"
LOGITS = np.array([[-3.9, 0.5, 1.5]], np.float32)
QUANTISED = [node("QuantizeLinear", "p step zero", "q"), node("DequantizeLinear", "q step zero")]


def ending_in(nodes, logits):
    """A classifier whose logits are these, whatever it is fed."""
    stored = {"k": noise((4, 3, 3, 3)), "w": np.zeros((4, logits.size), np.float32), "b": logits[0]}
    stored |= {"step": np.float32(1 / 256), "zero": np.uint8(0), "column": [1, logits.size, 1]}
    start = [
        node("Conv", "x k", "conv"),
        node("ReduceMean", "conv", "mean", axes=[2, 3], keepdims=0),
        node("Gemm", "mean w b", "logits"),
    ]
    return model_of([*start, *nodes], [1, 3, 8, 8], 13, **stored)


@pytest.mark.parametrize(
    ("nodes", "logits"),
    [
        ([node("Sigmoid", "logits", "p"), *QUANTISED], LOGITS[:, :1]),
        ([node("Sigmoid", "logits", "p"), node("Log", "p")], LOGITS[:, :1]),
        ([node("Softmax", "logits", "p"), *QUANTISED], LOGITS),
        ([node("LogSoftmax", "logits")], LOGITS),
        ([node("Softmax", "logits", "p"), node("ArgMax", "p", axis=1)], LOGITS),
        ([node("Softmax", "logits", "p"), node("Reshape", "p column")], LOGITS),
    ],
)
def test_maps_and_explain_give_one_reading(nodes, logits, tmp_path):
    path = saved(ending_in(nodes, logits), tmp_path)
    odds = np.exp(logits[0] if logits.size > 1 else [0, logits.item()])
    run_program("maps", path, CAT, "-o", tmp_path / "maps")
    best = manifest_of(tmp_path / "maps")["predictions"][0]
    assert best["class"] == odds.argmax() == cnnscope.load(path).explain(CAT).class_index
    assert best["probability"] == pytest.approx(odds.max() / odds.sum(), abs=1 / 256)


def test_a_first_axis_that_is_not_the_batch_holds_more_channels(tmp_path):
    nodes = [node("Reshape", "x halves", "folded"), node("Conv", "folded k")]
    model = model_of(nodes, [1, 2, 6, 5], halves=[2, 1, 6, 5], k=noise((3, 1, 3, 3)))
    loaded, x = cnnscope.load(saved(model, tmp_path)), noise((1, 2, 6, 5))
    values = runtime_values(model, x)["y"][1, 1]
    unit = loaded.explain(x, "gradient", layer="y", channel=3 + 1).units[0]
    assert unit.at == np.unravel_index(values.argmax(), values.shape)
    assert loaded.summary().layers["y"]["grid"] == [4, 3]


def test_scan_and_sheets_agree_on_what_is_constant(tmp_path):
    gains = np.array([1, 1e-7, 1e-9], np.float32).reshape(3, 1, 1)
    shifts = np.array([0, 1, 0], np.float32).reshape(3, 1, 1)
    nodes = [node("Mul", "x gains", "scaled"), node("Add", "scaled shifts")]
    model = cnnscope.load(
        saved(model_of(nodes, [1, 3, 8, 8], gains=gains, shifts=shifts), tmp_path)
    )
    sheet = model.run(CAT, preprocess="unit").sheet("y")
    scan = model.scan(save_pictures(tmp_path / "data", each=1), layers="y", preprocess="unit")
    found = {finding.kind: finding.channels.get("y") for finding in scan.findings}
    assert (sheet.constant, sheet.dead) == (found["constant"], found["dead"]) == ([1], [2])


def test_messages_name_options_as_each_front_does(tmp_path):
    path = saved(ending_in([], LOGITS), tmp_path)
    with pytest.raises(cnnscope.UsageError, match="Leave out `layer`"):
        cnnscope.load(path).explain(CAT, layer="logits")
    done = run_program(
        "explain", path, CAT, "--layer", "logits", "-o", tmp_path / "a.png", status=2
    )
    assert "Leave out --layer" in done.stderr


def test_maximize_beats_the_input_where_grey_leads_to_black(tmp_path):
    """Class 0 likes only strong edges, and pays for brightness. From grey, that leads to black."""
    edge = np.zeros((2, 1, 1, 2), np.float32)
    edge[0, 0, 0], edge[1, 0, 0] = (1, -1), (0.5, 0.5)
    nodes = [
        node("Conv", "x k b", "conv"),
        node("Relu", "conv", "relu"),
        node("ReduceMean", "relu", "mean", axes=[2, 3], keepdims=0),
        node("MatMul", "mean w", "logits"),
        node("Softmax", "logits"),
    ]
    weights = np.array([[200, 0, 0, 0], [-2, 0, 0, 0]], np.float32)
    model = model_of(nodes, [1, 1, 16, 16], 13, k=edge, b=[-0.8, 0.0], w=weights)
    stripes = np.tile(np.uint8([240, 10]), (16, 8))
    got = cnnscope.load(saved(model, tmp_path)).explain(
        cnnscope.Picture(stripes), "maximize", preprocess="unit"
    )
    given, made = (
        runtime_values(model, x, ["logits"])
        for x in (stripes[None, None] / np.float32(255), got.values)
    )
    assert made["y"][0, 0] >= given["y"][0, 0] > 0.999
    assert f"reached: {made['logits'][0, 0]:.4g}" in got.notes[1]


def test_maximize_says_when_it_fails(tmp_path):
    model = model_of([node("ReduceMean", "x", axes=[2, 3])], [1, 1, 8, 8], 13)
    white = cnnscope.Picture(np.full((8, 8), 255, np.uint8))
    with pytest.warns(UserWarning, match="failed to beat the input"):
        cnnscope.load(saved(model, tmp_path)).explain(white, "maximize", steps=2)


def test_the_figure_of_a_lone_score_gives_its_value(tmp_path):
    """One score stands for two classes. The title is all that the value changes in the figure."""
    keras = framework("keras")
    picture = keras.Input((8, 8, 1))
    mean = keras.layers.GlobalAveragePooling2D()(picture)
    score = keras.layers.Dense(1, "relu", kernel_initializer="ones", name="one")
    model = keras.Model(picture, [score(mean), mean])
    model.compile(loss="binary_crossentropy")
    grey = cnnscope.Picture(np.full((8, 8), 128, np.uint8))

    def figure(bias):
        score.bias.assign([bias])
        model.save(tmp_path / "model.keras")
        loaded = cnnscope.load(tmp_path / "model.keras")
        return loaded.explain(grey, "gradient", layer="one", preprocess="unit").png()

    assert figure(1.0) == figure(1.0) != figure(2.0)
