"""Indices and coordinates that a model computes, against ONNX Runtime."""

import itertools
import random

import cnnscope
import numpy as np
import onnx
import pytest
from onnx_support import assert_matches_runtime, model_of, node, noise, runtime_values, saved
from support import assert_close

INT64 = onnx.TensorProto.INT64


def computed(name):
    """Nodes that make `name` from the stored `known`, so that it seems to depend on x."""
    return [
        node("ReduceMax", "x", "peak", keepdims=0),
        node("Sub", "peak peak", "nothing"),
        node("Cast", "nothing", "zero", to=INT64),
        node("Add", "known zero", name),
    ]


def check_both_ways(layer, shape, indices, folder, **stored):
    """With the indices `i` computed, and stored. x is transposed first, so it lies out of order."""
    turn = node("Transpose", "x", "data")
    for nodes, name in ((computed("i"), "known"), ([], "i")):
        model = model_of([turn, *nodes, layer], shape[::-1], **{name: indices}, **stored)
        assert_matches_runtime(model, folder, tolerance=1e-6)


def random_case(seed):
    rng = random.Random(seed)
    shape = [rng.randint(1, 5) for _ in range(rng.randint(1, 4))]
    return rng, np.random.default_rng(seed), shape, rng.randrange(len(shape))


def test_top_k_keeps_ties_in_order(tmp_path):
    for seed in range(30):
        rng, _, shape, axis = random_case(seed)
        layer = node("TopK", "x k", "y i", axis=axis, largest=seed % 2)
        model = model_of([layer], shape, k=[rng.randint(1, shape[axis])])
        assert_matches_runtime(model, tmp_path, np.round(noise(shape, seed)), tolerance=0)


def test_gathers(tmp_path):
    for seed in range(30):
        rng, numbers, shape, axis = random_case(seed)
        picked = [rng.randint(1, 3) for _ in range(rng.randint(0, 2))]
        indices = numbers.integers(-shape[axis], shape[axis], picked)
        check_both_ways(node("Gather", "data i", axis=axis), shape, indices, tmp_path)

        picked = [rng.randint(1, 7 if i == axis else n) for i, n in enumerate(shape)]
        indices = numbers.integers(-shape[axis], shape[axis], picked)
        check_both_ways(node("GatherElements", "data i", axis=axis), shape, indices, tmp_path)

        extents = np.array(shape[axis : rng.randint(axis + 1, len(shape))])
        indices = numbers.integers(-extents, extents, [*shape[:axis], 2, 3, len(extents)])
        check_both_ways(node("GatherND", "data i", batch_dims=axis), shape, indices, tmp_path)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters(reduction, tmp_path):
    for seed in range(20):
        rng, numbers, shape, axis = random_case(seed)
        picked = [rng.randint(1, 7 if i == axis else n) for i, n in enumerate(shape)]
        indices = numbers.integers(-shape[axis], shape[axis], picked)
        layer = node("ScatterElements", "data i u", axis=axis, reduction=reduction)
        check_both_ways(layer, shape, indices, tmp_path, u=noise(picked, 1))

        extents = np.array(shape[: axis + 1])
        indices = numbers.integers(-extents, extents, [2, 3, len(extents)])
        layer = node("ScatterND", "data i u", reduction=reduction)
        check_both_ways(layer, shape, indices, tmp_path, u=noise([2, 3, *shape[axis + 1 :]], 1))


@pytest.mark.parametrize(
    ("layer", "indices"),
    [
        (node("Gather", "x i", axis=1), [4]),
        (node("GatherElements", "x i"), [[-4]]),
        (node("GatherND", "x i"), [[0, 4]]),
        (node("ScatterND", "x i u"), [[2**40, 0]]),
    ],
)
def test_an_index_out_of_range_is_an_error(layer, indices, tmp_path):
    model = model_of([*computed("i"), layer], [3, 4], known=indices, u=[1.0])
    with pytest.raises(cnnscope.Error, match="computes the index"):
        cnnscope.load(saved(model, tmp_path)).run(noise([3, 4]))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(mode, padding, tmp_path):
    sizes = [[5, 7], [2, 3]] + ([] if mode == "cubic" else [[3, 4, 5]])
    for corners, size in itertools.product([0, 1], sizes):
        nodes = [
            node("Transpose", "x", "turned", perm=[0, *range(2, len(size) + 2), 1]),
            node("MatMul", "turned w", "grid"),
            node("GridSample", "x grid", mode=mode, padding_mode=padding, align_corners=corners),
        ]
        model = model_of(nodes, [2, 3, *size], 20, w=noise([3, len(size)], 1))
        assert_matches_runtime(model, tmp_path)


def test_each_item_of_a_batch_gets_its_own_picks(tmp_path):
    nodes = [
        node("Reshape", "x flat", "line"),
        node("TopK", "line k", "best i"),
        node("Reshape", "x rows", "row"),
        node("Gather", "row i", "picked", axis=1),
        node("ScatterElements", "line i best", reduction="add"),
    ]
    model = model_of(nodes, [1, 2, 3], outputs=["picked", "y"], flat=[6], rows=[1, 6], k=[2])
    x = noise([3, 2, 3])
    layers = cnnscope.load(saved(model, tmp_path)).run(x)
    for item in range(3):
        for name, want in runtime_values(model, x[item : item + 1]).items():
            assert_close(layers[name][item].ravel(), want.ravel(), 0, name)
