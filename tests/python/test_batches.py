"""A model that was exported for one item is run once for each item of a batch."""

import cnnscope
import numpy as np
import pytest
from keras_support import framework
from onnx_support import graph_of, model_of, node, noise, runtime_values, saved
from support import assert_close

SHAPE = [1, 3, 4, 6]
STORED = {
    "kernel": noise([3, 3, 3, 3], 1),
    "matrix": noise([72, 5], 2),
    "token": noise([1, 1, 24], 3),
    "size": [1, 3, 8, 6],
    "flat": [1, -1],
    "rows": [3, 24],
    "tokens": [1, 3, 24],
    "pads": [0, 0, 1, 2, 0, 0, 0, 1],
    "batch_pads": [1, 0, 0, 0, 0, 0, 0, 0],
    "twice": [2, 3, 4, 6],
    "zero": [0],
    "one": [1],
    "three": [3],
}
GRAPHS = {
    "over its maximum": [node("ReduceMax", "x", "a", keepdims=0), node("Div", "x a")],
    "less its mean": [node("ReduceMean", "x", "a"), node("Sub", "x a")],
    "written sizes": [node("Resize", "x _ _ size", "a"), node("Reshape", "a flat")],
    "no batch axis": [
        node("Reshape", "x rows", "a"),
        node("Softmax", "a", "b", axis=0),
        node("Transpose", "b", "c"),
        node("MatMul", "a c"),
    ],
    "tokens": [
        node("Reshape", "x tokens", "a"),
        node("Concat", "token a", "b", axis=1),
        node("Transpose", "b", "c", perm=[1, 0, 2]),
        node("Softmax", "c", "d", axis=0),
        node("Transpose", "d", perm=[1, 0, 2]),
    ],
    "margins": [node("Pad", "x pads", "a"), node("Slice", "a one three three")],
    "along the batch": [
        node("Pad", "x batch_pads", "a"),
        node("Expand", "x twice", "b"),
        node("Add", "a b", "c"),
        node("Concat", "c x", "d", axis=0),
        node("Slice", "d one three zero"),
    ],
    "switches": [
        node("MaxPool", "x", "a where", kernel_shape=[2, 2], strides=[2, 2]),
        node("MaxUnpool", "a where", kernel_shape=[2, 2], strides=[2, 2]),
    ],
    "its own kernel": [node("Conv", "x x")],
    "a range for each": [
        node("DynamicQuantizeLinear", "x", "q s z"),
        node("DequantizeLinear", "q s z"),
    ],
}
CLASSIFIER = [
    node("ReduceMax", "x", "peak", keepdims=0),
    node("Div", "x peak", "scaled"),
    node("Conv", "scaled kernel", "c", pads=[1, 1, 1, 1]),
    node("Relu", "c", "r"),
    node("Reshape", "r flat", "f"),
    node("MatMul", "f matrix", "logits"),
    node("Softmax", "logits"),
]


def batch_of(items):
    return noise([items, *SHAPE[1:]]) * np.arange(1, items + 1, dtype="f").reshape(-1, 1, 1, 1)


def assert_each_item_alone(model, folder, batch):
    layers = cnnscope.load(saved(model, folder)).run(batch)
    assert not layers.skipped
    alone = [runtime_values(model, x[None], list(layers)) for x in batch]
    for name in layers:
        parts = [values[name] for values in alone]
        want = np.concatenate(parts) if parts[0].shape[:1] == (1,) else np.stack(parts)
        assert_close(layers[name], want, 2e-5, name)


@pytest.mark.parametrize("items", [2, 3, 6])
@pytest.mark.parametrize("graph", GRAPHS)
def test_items_are_kept_apart(graph, items, tmp_path):
    assert_each_item_alone(model_of(GRAPHS[graph], SHAPE, **STORED), tmp_path, batch_of(items))


def test_a_batch_that_is_only_called_open(tmp_path):
    model = model_of(CLASSIFIER, ["batch", *SHAPE[1:]], **STORED)
    assert_each_item_alone(model, tmp_path, batch_of(3))


def test_an_input_may_be_shared_by_the_items(tmp_path):
    model = model_of([node("Add", "x offset")], SHAPE)
    model.graph.CopyFrom(graph_of(model.graph.node, {"x": SHAPE, "offset": [1, 6]}))
    x, offset = batch_of(3), noise([1, 6])
    got = cnnscope.load(saved(model, tmp_path)).run({"x": x, "offset": offset})
    assert_close(got["y"], x + offset, 0)


@pytest.mark.parametrize("method", ["gradient", "guided", "gradcam"])
def test_each_item_is_explained_as_it_is_alone(method, tmp_path):
    model = cnnscope.load(saved(model_of(CLASSIFIER, SHAPE, **STORED), tmp_path))
    batch = batch_of(3)
    want = np.concatenate([model.explain(x[None], method).values for x in batch])
    assert_close(model.explain(batch, method).values, want, 2e-5)


def test_a_keras_model_for_one_item(tmp_path):
    keras = framework("keras")
    x = keras.Input(SHAPE[1:], batch_size=1)
    model = keras.Model(x, keras.layers.Conv2D(2, 1, name="y")(x / keras.ops.max(x)))
    model.save(tmp_path / "model.keras")
    batch = batch_of(3)
    want = np.concatenate([model(item[None]) for item in batch])
    assert_close(cnnscope.load(tmp_path / "model.keras").run(batch)["y"], want, 2e-5)
