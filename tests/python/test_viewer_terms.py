"""The terms that the viewer shows for a value, against ONNX Runtime, and its other questions."""

import urllib.request
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx_support import noise, runtime_values
from small_networks import Builder
from test_viewer_server import unpack
from viewer_support import serving

# By layer: the kind of its terms, and its window's size, stride, padding, dilation and groups.
OPERATIONS = {
    "plain": ("convolution", [3, 3], [1, 1], [[1, 1], [1, 1]], [1, 1], 1),
    "odd": ("convolution", [3, 3], [2, 1], [[0, 1], [2, 3]], [1, 2], 2),
    "depthwise": ("convolution", [5, 5], [1, 1], [[2, 2], [2, 2]], [1, 1], 8),
    "multiplied": ("convolution", [3, 3], [1, 1], [[1, 1], [1, 1]], [1, 1], 8),
    "pointwise": ("convolution", [1, 1], [1, 1], [[0, 0], [0, 0]], [1, 1], 1),
    "transposed": ("transposed", [4, 3], [2, 3], [[1, 1], [0, 1]], [1, 1], 2),
    "max": ("maximum", [3, 3], [2, 2], [[1, 1], [1, 1]], [1, 1], 0),
    "mean": ("average", [3, 2], [2, 2], [[1, 1], [0, 0]], [1, 1], 0),
    "padded_mean": ("average", [3, 3], [1, 1], [[1, 1], [1, 1]], [1, 1], 0),
    "global_mean": ("average",),
    "global_max": ("maximum",),
    "nearest": ("resampling",),
    "linear": ("resampling",),
    "cubic": ("resampling",),
    "shuffled": ("copy",),
    "unshuffled": ("copy",),
    "unpooled": ("copy",),
}


def operations():
    b = Builder()
    x = b.op("Tanh", b.conv("x", 3, 8), name="source")
    b.conv(x, 8, 6, name="plain")
    b.conv(x, 8, 6, name="odd", strides=[2, 1], pads=[0, 2, 1, 3], dilations=[1, 2], group=2)
    b.conv(x, 8, 8, 5, name="depthwise", group=8)
    b.conv(x, 8, 16, name="multiplied", group=8)
    b.conv(x, 8, 4, 1, name="pointwise")
    window = {"strides": [2, 3], "pads": [1, 0, 1, 1], "group": 2}
    b.op("ConvTranspose", x, b.weight(8, 3, 4, 3), b.weight(6), name="transposed", **window)
    b.op("MaxPool", x, name="max", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    b.op("AveragePool", x, name="mean", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0])
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}
    b.op("AveragePool", x, name="padded_mean", **window)
    b.op("GlobalAveragePool", x, name="global_mean")
    b.op("GlobalMaxPool", x, name="global_max")
    for mode in ("nearest", "linear", "cubic"):
        b.op("Resize", x, "_", [1.0, 1.0, 2.0, 1.5], mode=mode, name=mode)
    b.op("DepthToSpace", x, blocksize=2, mode="CRD", name="shuffled")
    b.op("SpaceToDepth", x, blocksize=2, name="unshuffled")
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    b.op("MaxUnpool", *b.op("MaxPool", x, outputs=2, **window), name="unpooled", **window)
    return b.model([1, 3, 6, 8], *OPERATIONS)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terms")
    model, x = operations(), noise((1, 3, 6, 8))
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", x)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving(folder / "model.onnx", folder / "x.npy", "--no-browser") as address:

        def ask(question):
            return unpack(opener.open(address + question).read())

        layers = {
            layer["name"]: layer | {"number": i}
            for i, layer in enumerate(ask("run?run=0")["layers"])
        }
        yield SimpleNamespace(ask=ask, layers=layers, values=runtime_values(model, x, ["source"]))


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_terms_make_the_value(served, name):
    kind, *window = OPERATIONS[name]
    layer, want = served.layers[name], served.values[name][0]
    keys = ["size", "stride", "padding", "dilation", "groups"]
    assert [each[key] for each in layer["windows"] for key in keys] == window

    # With a row and a column of zeros, which -1 then stands for.
    source = np.pad(served.values["source"][0], [(0, 0), (0, 1), (0, 1)])
    for offset in [0, want.size - 1, *np.random.default_rng(0).integers(0, want.size, 12)]:
        channel, position = divmod(offset, want[0].size)
        question = f"probe?run=0&layer={layer['number']}&channel={channel}&position={position}"
        terms = served.ask(question)["terms"]
        total = terms["rest"] + terms.get("bias", 0)
        inside = np.outer(np.array(terms["rows"]) >= 0, np.array(terms["columns"]) >= 0).ravel()
        for plane in terms["planes"]:
            read = source[plane["channel"]][np.ix_(terms["rows"], terms["columns"])].ravel()
            if name != "unpooled":
                np.testing.assert_allclose(plane["values"], read, atol=1e-5)
            products = plane["values"] * plane["weights"]
            total += products[inside].max() if kind == "maximum" else products.sum()
        assert terms["kind"] == kind
        assert [total, terms["result"]] == pytest.approx([want.flat[offset]] * 2, abs=1e-5)
        assert terms["others"] > 0 or terms["rest"] == pytest.approx(0, abs=1e-9)


def test_other_layers_have_no_terms(served):
    number = served.layers["source"]["number"]
    assert "terms" not in served.ask(f"probe?run=0&layer={number}&channel=0&position=0")


def test_a_slow_question_tells_its_progress_and_can_be_stopped(served):
    question = f"contributions?run=0&scores={served.layers['plain']['number']}&layer=0"
    assert len(served.ask(f"{question}&ticket=1")["drops"]) == 8
    assert served.ask("progress?ticket=1") == {"share": 1}
    served.ask("stop?ticket=2")
    assert served.ask(f"{question}&ticket=2") == {"error": "the page has moved on"}


@pytest.mark.parametrize(
    "question",
    [
        "outcome?run=0&changes=99:0",
        "outcome?run=0&changes=0:-1",
        "outcome?run=0&changes=1,2,3",
        "outcome?run=0&changes=5,5,2,2",
        "outcome?run=0&changes=a:b",
        "outcome?run=0&frame=3",
        "outcome?run=0&layer=99",
        "explanation?run=0&method=nothing",
        "explanation?run=0&method=maximize",
        "explanation?run=0&method=auto&class=9999",
        "explanation?run=0&method=auto&class=0&box=1,2",
        "attention?run=0&layer=0&at=0,0",
        "patches?run=0&layer=0&channel=0&method=guided",
    ],
)
def test_a_bad_question_gets_an_error(served, question):
    assert served.ask(question).keys() == {"error"}
