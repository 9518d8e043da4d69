"""What the importer does with a whole graph: names, shapes, functions, branches and skipping."""

import cnnscope
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_support import (
    assert_matches_runtime,
    graph_of,
    model_of,
    node,
    noise,
    saved,
)
from support import assert_close, run_program

SHAPE = [1, 2, 4, 6]
X = noise(SHAPE)


def test_shape_arithmetic_folds_at_each_size_and_makes_no_layers(tmp_path):
    nodes = [
        node("Relu", "x", "a"),
        node("Shape", "a", "size"),
        node("Gather", "size zero", "batch"),
        node("Unsqueeze", "batch first", "listed"),
        node("Concat", "listed rest", "target", axis=0),
        node("Reshape", "a target"),
    ]
    model = model_of(nodes, ["n", 2, "h", "w"], zero=0, first=[0], rest=[-1])
    for shape in (SHAPE, [3, 2, 5, 1]):
        assert list(assert_matches_runtime(model, tmp_path, noise(shape))) == ["a", "y"]


def test_integers_past_a_floats_reach_stay_exact(tmp_path):
    nodes = [
        node("Unsqueeze", "huge first", "listed"),
        node("Concat", "listed odd", "both", axis=0),
        node("Gather", "both one", "picked"),
        node("Mul", "picked three", "tripled"),
        node("Mod", "tripled four", "start"),
        node("Slice", "x start listed three"),
    ]
    numbers = {"first": [0], "one": [1], "three": [3], "four": [4]}
    model = model_of(nodes, SHAPE, huge=2**63 - 1, odd=[2**40 + 1], **numbers)
    assert assert_matches_runtime(model, tmp_path)["y"].shape == (1, 2, 4, 3)


def test_an_integer_that_was_rounded_is_refused(tmp_path):
    nodes = [node("Abs", "odd", "big"), node("Mod", "big two", "i"), node("Gather", "x i", axis=1)]
    model = model_of([node("Relu", "x", "a"), *nodes], SHAPE, odd=2**40 + 1, two=2)
    assert "rounded" in cnnscope.load(saved(model, tmp_path)).run(X).skipped["i"]


def test_functions_are_inlined_with_their_attributes(tmp_path):
    leaky = node("LeakyRelu", "t", "inner")
    leaky.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=1))
    block = helper.make_function(
        "custom",
        "Block",
        ["t"],
        ["u"],
        [leaky, node("Neg", "inner", "u")],
        [helper.make_opsetid("", 19)],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    nodes = [
        node("Block", "x", "a", domain="custom", slope=0.25),
        node("Block", "a", domain="custom"),
    ]
    layers = assert_matches_runtime(model_of(nodes, SHAPE, functions=[block]), tmp_path)
    assert list(layers) == ["a/inner", "a", "y/inner", "y"]


def test_a_function_that_calls_itself_is_refused(tmp_path):
    call = node("Again", "x", domain="custom")
    again = helper.make_function("custom", "Again", ["x"], ["y"], [call], [])
    with pytest.raises(cnnscope.Error, match="nested past the limit"):
        cnnscope.load(saved(model_of([call], SHAPE, functions=[again]), tmp_path)).run(X)


@pytest.mark.parametrize("width", [3, 6])
def test_a_branch_on_a_shape_is_taken(width, tmp_path):
    branches = {
        "then_branch": graph_of([node("Relu", "x", "a")]),
        "else_branch": graph_of([node("Neg", "x", "b"), node("Exp", "b", "c")]),
    }
    nodes = [
        node("Shape", "x", "w", start=3),
        node("Less", "w four", "narrow"),
        node("If", "narrow", **branches),
    ]
    layers = assert_matches_runtime(model_of(nodes, [1, 2, 4, width], four=4), tmp_path)
    assert list(layers) == (["y"] if width < 4 else ["b", "y"])


def around(trouble, **stored):
    nodes = [
        node("Relu", "x", "before"),
        trouble,
        node("Neg", "odd", "after"),
        node("Abs", "before", "beside"),
    ]
    return model_of(nodes, SHAPE, outputs=["after", "beside"], **stored)


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (node("Mystery", "before", "odd", domain="custom"), "custom operator"),
        (node("NonZero", "before", "odd"), "not supported"),
        (node("Relu", "before", "odd", ceiling=6), "attribute 'ceiling'"),
        (node("Gelu", "before", "odd", approximate="guess"), "approximate 'guess'"),
        (node("Reshape", "x before", "odd"), "known only as the model runs"),
        (node("Cast", "before", "odd", to=onnx.TensorProto.STRING), "element type 8"),
        (node("Flatten", "before", "odd", axis=7), "no axis 7"),
        (node("MaxPool", "before", "odd", kernel_shape=[9, 9]), "does not fit"),
    ],
)
def test_what_cannot_run_blocks_only_what_depends_on_it(trouble, cause, tmp_path):
    layers = cnnscope.load(saved(around(trouble), tmp_path)).run(X)
    assert list(layers) == ["before", "beside"]
    assert list(layers.skipped) == ["odd", "after"]
    assert cause in layers.skipped["odd"]
    assert ("Rescaling" in layers.skipped["odd"]) == (trouble.domain == "custom")
    assert layers.outputs == ["beside"]


def test_the_program_exits_3_after_skipping(tmp_path):
    np.save(tmp_path / "x.npy", X)
    path = saved(around(node("NonZero", "before", "odd")), tmp_path)
    done = run_program("dump", path, tmp_path / "x.npy", "-o", tmp_path / "out.npz", status=3)
    assert "layer 'odd' (NonZero)" in done.stderr
    assert np.load(tmp_path / "out.npz").files == ["before", "beside"]


@pytest.mark.parametrize("name", ["odd", "node_7"])
def test_a_stand_in_goes_by_either_name_and_sees_channels_last(name, tmp_path):
    path = saved(around(node("Mystery", "before w", "odd", name="node_7"), w=[1.0, 2.0]), tmp_path)
    layers = cnnscope.load(path, replace={name: "UpSampling2D(size=(2,3))"}).run(X)
    assert_close(layers["after"], -np.maximum(X, 0).repeat(2, axis=2).repeat(3, axis=3), 0)
    with pytest.raises(cnnscope.UsageError, match="Did you mean 'odd'"):
        cnnscope.load(path, replace={"oddd": "ReLU()"}).run(X)


@pytest.mark.parametrize("size", [[4, 6], ["h", "w"]])
@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (node("Unsqueeze", "before axes", "odd"), "limit of 8 axes"),
        (node("Concat", "before axes", "odd", axis=0), "cannot join"),
    ],
)
def test_a_layer_that_no_size_suits_is_skipped(size, trouble, cause, tmp_path):
    nodes = [node("Relu", "x", "before"), trouble]
    model = model_of(nodes, [1, 2, *size], axes=[0, 1, 2, 3, 4])
    layers = cnnscope.load(saved(model, tmp_path)).run(X)
    assert_close(layers["before"], X.clip(0), 0)
    assert cause in layers.skipped["odd"]


def test_a_size_that_does_not_suit_is_an_error(tmp_path):
    nodes = [node("Relu", "x", "before"), node("MaxPool", "before", kernel_shape=[9, 9])]
    with pytest.raises(cnnscope.Error, match="larger input"):
        cnnscope.load(saved(model_of(nodes, [1, 2, "h", "w"]), tmp_path)).run(X)


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (node("Concat", "before x", "odd"), "'axis' is missing"),
        (node("Add", "before", "odd"), "input 2 is missing"),
        (node("Add", "before after", "odd"), "no earlier node produces"),
    ],
)
def test_a_damaged_graph_is_refused_whole(trouble, cause, tmp_path):
    with pytest.raises(cnnscope.Error, match=cause):
        cnnscope.load(saved(around(trouble), tmp_path)).run(X)


@pytest.mark.parametrize("seed", range(4))
def test_nodes_may_come_in_any_order(seed, tmp_path):
    branch = graph_of([node("Exp", "t", "u"), node("Neg", "b", "t")], outputs=["u"])
    nodes = [
        node("Relu", "x", "a"),
        node("Add", "a x", "b"),
        node("If", "yes", "c", then_branch=branch, else_branch=branch),
        node("Mul", "c a"),
    ]
    shuffled = np.random.default_rng(seed).permutation(nodes).tolist()
    model = model_of(shuffled, SHAPE, outputs=["y"], yes=True)
    layers = cnnscope.load(saved(model, tmp_path)).run(X)
    assert_close(layers["y"], np.exp(-X - X.clip(0)) * X.clip(0), 1e-6)


@pytest.mark.parametrize("scales", [[0.6, 0.55], [0.34, 1.7], [2.5, 0.9]])
def test_opset_10_picks_the_nearest_pixel_as_the_runtime_does(scales, tmp_path):
    model = model_of([node("Resize", "x s")], [1, 2, 13, 17], 10, s=[1, 1, *scales])
    assert_matches_runtime(model, tmp_path, tolerance=0)


@pytest.mark.parametrize(
    ("kind", "operation"),
    [
        (np.int8, node("Neg", "i", "j")),
        (np.int8, node("Abs", "i", "j")),
        (np.uint8, node("Mul", "i i", "j")),
        (np.int32, node("ReduceL2", "i", "j")),
        (np.uint8, node("Resize", "i _ s", "j", mode="linear")),
        (np.int8, node("Resize", "i _ s", "j", mode="linear")),
    ],
)
def test_integers_wrap_and_round(kind, operation, tmp_path):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    nodes = [node("Cast", "x", "i", to=to), operation, node("Cast", "j", to=1)]
    x = np.random.default_rng(0).integers(0, 256, SHAPE).astype(kind).astype(np.float32)
    x.flat[0] = np.uint8(128).astype(kind)
    assert_matches_runtime(model_of(nodes, SHAPE, s=[1.0, 1, 2, 2]), tmp_path, x, 0)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.int32])
def test_integers_are_not_resized_with_antialiasing(kind, mode, tmp_path):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    nodes = [node("Cast", "x", "i", to=to), node("Resize", "i _ s", "j", mode=mode, antialias=1)]
    model = model_of(nodes, SHAPE, s=[1.0, 1, 0.5, 0.5])
    layers = cnnscope.load(saved(model, tmp_path)).run(np.ones(SHAPE, np.float32))
    assert list(layers) == ["i"]
    assert "integers with antialias" in layers.skipped["j"]


def test_writing_into_a_slice_of_a_large_array(tmp_path):
    """As YOLOv5 decodes its boxes at 1280 pixels."""
    shape = [1, 3, 160, 160, 85]
    places = np.moveaxis(np.indices([*shape[:-1], 2]), 0, -1) + np.array([0, 0, 0, 0, 2])
    nodes = [
        node("Slice", "x two four last", "sizes"),
        node("Exp", "sizes", "decoded"),
        node("ScatterND", "x places decoded"),
    ]
    model = model_of(nodes, shape, places=places, two=[2], four=[4], last=[-1])
    assert_matches_runtime(model, tmp_path)


def test_a_shape_that_does_not_fit_names_the_layer(tmp_path):
    model = model_of([node("Conv", "x w", "first")], [1, "c", "h", "w"], w=noise([1, 2, 5, 5]))
    loaded = cnnscope.load(saved(model, tmp_path))
    assert loaded.inputs == {"x": (1, 2, None, None)}
    with pytest.raises(cnnscope.Error, match=r"layer 'first' \(Conv\)"):
        loaded.run(X)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_picture_is_fed_in_the_graphs_own_order(channels_last, tmp_path):
    from PIL import Image

    # Every extent is 3, so only the graph can tell where the channels are.
    pixels = np.arange(27, dtype=np.uint8).reshape(3, 3, 3)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    nodes = [
        node("Transpose", "x", "a", perm=[0, 3, 1, 2] if channels_last else [0, 1, 2, 3]),
        node("MaxPool", "a", kernel_shape=[1, 1]),
    ]
    model = cnnscope.load(saved(model_of(nodes, [1, 3, 3, 3]), tmp_path))
    assert_close(
        model.run(tmp_path / "in.png", preprocess="raw")["y"], pixels.transpose(2, 0, 1)[None], 0
    )


@pytest.mark.parametrize("storage", ["float32", "float16", "int8", "nodes"])
def test_weights_count_once_however_they_are_stored(storage, tmp_path):
    kernel = noise([2, 2, 3, 3])
    source, stored = {
        "float32": (node("Identity", "k", "w"), {"k": kernel}),
        "float16": (node("Cast", "k", "w", to=1), {"k": kernel.astype(np.float16)}),
        "int8": (node("DequantizeLinear", "k s", "w"), {"k": kernel.astype(np.int8), "s": 0.5}),
        "nodes": (node("Constant", "", "w", value=onnx.numpy_helper.from_array(kernel)), {}),
    }[storage]
    nodes = [
        source,
        node("Constant", "", "scales", value_floats=[1.0, 1.0, 2.0, 2.0]),
        node("Conv", "x w", "a"),
        node("Resize", "a _ scales", "b"),
        node("Conv", "b w"),
    ]
    model = model_of(nodes, SHAPE, **stored)
    assert_matches_runtime(model, tmp_path)
    summary = cnnscope.load(saved(model, tmp_path)).summary()
    params = {name: layer["params"] for name, layer in summary.layers.items()}
    assert (summary.params, params["a"], params["b"]) == (kernel.size, kernel.size, 0)
