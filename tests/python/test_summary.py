"""What `summary` counts, and how it prints it."""

import csv
import io
import json

import cnnscope
import numpy as np
import pytest
from keras_support import entry, framework, sequential, write_h5
from support import ROOT, run_program

DEMO = ROOT / "examples" / "outlines.keras"


def summary_of(model, folder):
    model.save(folder / "model.keras")
    return cnnscope.load(folder / "model.keras").summary()


def printed_json(*arguments, status=0):
    return json.loads(run_program("summary", *arguments, "--json", status=status).stdout)


def test_costs_and_savings_follow_the_formulas(tmp_path):
    keras = framework("keras")
    k, c, m, h, w = 3, 4, 10, 9, 7
    same = {"padding": "same", "use_bias": False}
    x = keras.Input((h, w, c))
    layers = [
        keras.layers.Conv2D(m, k, name="standard", **same),
        keras.layers.DepthwiseConv2D(k, name="depthwise", **same),
        keras.layers.DepthwiseConv2D(k, depth_multiplier=2, name="doubled", **same),
        keras.layers.SeparableConv2D(m, k, name="separable", **same),
        keras.layers.Conv2D(m, k, dilation_rate=3, name="dilated", **same),
        keras.layers.Conv2D(m, k, groups=2, name="grouped", **same),
    ]
    got = summary_of(keras.Model(x, [layer(x) for layer in layers]), tmp_path).layers
    assert "saving" not in got["standard"]
    for name, kind, weights, standard in [
        ("standard", None, k * k * c * m, None),
        ("depthwise", "depthwise", k * k * c, k * k * c * c),
        ("doubled", "depthwise", k * k * c * 2, k * k * c * c * 2),
        ("separable", "separable", c * (k * k + m), k * k * c * m),
        ("dilated", "dilated", k * k * c * m, 7 * 7 * c * m),
        ("grouped", "grouped", k * k * c * m // 2, k * k * c * m),
    ]:
        assert (got[name]["params"], got[name]["macs"]) == (weights, weights * h * w), name
        assert got[name]["activation_bytes"] == 4 * np.prod(got[name]["shape"])
        assert kind is None or got[name]["saving"] == {
            "kind": kind,
            "standard_params": standard,
            "standard_macs": standard * h * w,
            "factor": pytest.approx(standard / weights),
        }


def test_transposed_convolution_costs_follow_its_input(tmp_path):
    keras = framework("keras")
    model = keras.Sequential([keras.Input((2, 2, 3)), keras.layers.Conv2DTranspose(1, 2, 2)])
    assert summary_of(model, tmp_path).macs == 48


def test_shared_nested_and_frozen_weights_count_as_in_keras(tmp_path):
    keras = framework("keras")
    layers = keras.layers
    shared = layers.Conv2D(3, 3, padding="same", name="shared")
    frozen = layers.Conv2D(3, 1, trainable=False)
    inner = keras.Sequential([keras.Input((8, 8, 3)), frozen, layers.BatchNormalization()])
    x = keras.Input((8, 8, 3))
    model = keras.Model(x, inner(inner(shared(shared(x)))))
    summary = summary_of(model, tmp_path)
    assert summary.params == model.count_params()
    assert summary.data["trainable_params"] == sum(w.numpy().size for w in model.trainable_weights)
    assert summary.macs == 2 * 64 * (81 + 9)
    assert summary.layers["shared@2"]["shares_weights_with"] == "shared"


def test_fields_of_several_inputs_and_of_other_ranks(tmp_path):
    keras = framework("keras")
    layers = keras.layers
    vector, signal = keras.Input((5,), name="vector"), keras.Input((40, 2), name="signal")
    volume = keras.Input((8, 9, 10, 1), name="volume")
    causal = layers.Conv1D(1, 3, padding="causal", dilation_rate=4, name="causal")(signal)
    outputs = [
        layers.Dense(2, name="dense")(vector),
        layers.Flatten(name="flat")(causal),
        layers.MaxPooling3D((1, 2, 3), name="pool")(volume),
    ]
    summary = summary_of(keras.Model([vector, signal, volume], outputs), tmp_path)
    fields = {name: layer["receptive_field"] for name, layer in summary.layers.items()}
    assert fields["dense"] is None
    assert [fields["causal"][key] for key in ("input", "size", "padding")] == ["signal", [9], [8]]
    assert fields["pool"]["size"] == fields["pool"]["stride"] == [1, 2, 3]
    assert fields["flat"]["whole_input"]
    model = cnnscope.load(tmp_path / "model.keras")
    assert model.receptive_field("causal", [20]) == np.index_exp[12:21]
    assert model.receptive_field("pool", (1, 1, 1)) == np.index_exp[1:2, 2:4, 3:6]
    assert model.receptive_field("pool", (1, 1, 1), input="signal") == np.index_exp[0:0]
    assert model.receptive_field("flat", channel=20) == np.index_exp[12:21]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layer": "stam", "at": (0, 0)}, "Did you mean 'stem'"),
        ({"layer": "stem", "at": (0, 224)}, "no position"),
        ({"layer": "stem", "at": (0,)}, "no position"),
        ({"layer": "stem", "at": (0, 0), "channel": 16}, "no channel 16"),
        ({"layer": "stem", "at": (0, 0), "input": "other"}, "no input 'other'"),
    ],
)
def test_bad_field_requests(arguments, message):
    with pytest.raises(cnnscope.UsageError, match=message):
        cnnscope.load(DEMO).receptive_field(**arguments)


def test_size_and_layers():
    got = printed_json(DEMO, "--size", "64x96", "--layers", "pool,up2")
    assert [layer["shape"] for layer in got["layers"]] == [[1, 32, 48, 16], [1, 64, 96, 16]]
    assert got["macs"] == cnnscope.load(DEMO).summary(size=(64, 96)).macs
    assert "no layer matches" in run_program("summary", DEMO, "--layers", "x*", status=2).stderr
    run_program("summary", DEMO, "--json", "--csv", status=2)


def test_table_says_what_it_marks():
    text = run_program("summary", DEMO).stdout
    assert "preprocessing: unit" in text
    assert "≤: an upper bound" in text
    assert "whole input" not in text
    assert "whole input" in run_program("summary", DEMO, "--size", "32x32").stdout


def test_skipped_layers_are_named_and_their_weights_counted(tmp_path):
    config = sequential(
        (4,),
        entry("Activation", "first", activation="relu"),
        entry("Mystery", "odd"),
        entry("Dense", "last", units=2),
    )
    weights = {"last": {"kernel": np.ones((4, 2), np.float32), "bias": np.ones(2, np.float32)}}
    got = printed_json(write_h5(tmp_path / "model.h5", config, weights), status=3)
    assert [layer["name"] for layer in got["layers"]] == ["first"]
    assert [layer["name"] for layer in got["skipped"]] == ["odd", "last"]
    assert got["params"] == 10


def test_names_stay_text(tmp_path):
    names = ["=1+1", " @SUM(A1)", 'a,"b"', "<script>", "\x1b[2J\x9b\n", "层", "long_" * 20]
    layers = [entry("Activation", name, activation="relu") for name in names]
    path = write_h5(tmp_path / "model.h5", sequential((8, 8, 3), *layers))
    assert [layer["name"] for layer in printed_json(path)["layers"]] == names

    rows = list(csv.DictReader(io.StringIO(run_program("summary", path, "--csv").stdout)))
    assert [row["name"] for row in rows[:3]] == ["'=1+1", "' @SUM(A1)", 'a,"b"']
    assert {(row["shape"], row["receptive_field_size"]) for row in rows} == {("1x8x8x3", "1x1")}

    summary = cnnscope.load(path).summary()
    assert "&lt;script&gt;" in summary._repr_html_()
    for text in (run_program("summary", path).stdout, str(summary)):
        assert names[-1] in text
        assert all(line.isprintable() and len(line) <= 120 for line in text.split("\n"))


def test_profile_gives_each_pass_to_one_layer():
    got = printed_json(DEMO, "--profile", "--size", "32x32", "--threads", "1")
    times = {layer["name"]: layer["time"] for layer in got["layers"]}
    assert times["stem_norm"]["fused_into"] == times["stem"]["fused_into"] == "stem_conv"
    assert times["pool"]["bound"] == "memory"
    assert all(
        (time["bound"] is None) == (time["fused_into"] is not None) for time in times.values()
    )
    assert sum(time["seconds"] for time in times.values()) == pytest.approx(
        got["profile"]["seconds"]
    )
