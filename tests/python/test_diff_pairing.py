"""`diff` finds no difference in a faithful export, and names the layer of each planted fault."""

import cnnscope
import numpy as np
import onnx
import pytest
from diff_networks import (
    FAULTS,
    SIZE,
    fault_sites,
    norm_after,
    planted,
    random_network,
    to_keras,
    to_onnx,
)
from keras_support import framework
from onnx import numpy_helper
from onnx_support import model_of, node, runtime_values
from support import ROOT

PIXELS = np.random.default_rng(0).normal(size=(1, SIZE, SIZE, 3)).astype(np.float32)
CHANNELS_FIRST = PIXELS.transpose(0, 3, 1, 2)
CLUES = {"kernel": "transposed", "padding": "padding", "epsilon": "epsilon"}


def assert_accounts_for_every_layer(found, a, b):
    for side, model in (("a", a), ("b", b)):
        model = model if isinstance(model, cnnscope.Model) else cnnscope.load(model)
        shape = [extent or 1 for extent in next(iter(model.inputs.values()))]
        listed = [pair[side] for pair in found.pairs] + list(found.unpaired[side])
        assert sorted(listed) == sorted(model.run(np.zeros(shape)))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A network with every kind of block, in Keras and as Keras itself exports it."""
    steps = random_network(seed=3)
    model = to_keras(framework("keras"), steps)
    model(PIXELS)
    path = tmp_path_factory.mktemp("diff") / "exported.onnx"
    model.export(str(path), format="onnx", verbose=False)
    return steps, cnnscope.load(model), path


def test_a_keras_model_and_its_export_do_not_differ(exported):
    steps, model, path = exported
    for a, b in ((model, path), (path, model)):
        found = cnnscope.diff(a, b, PIXELS)
        assert found.first_difference is None
        assert max(pair["error"] for pair in found.pairs) < 1e-5
        assert_accounts_for_every_layer(found, a, b)
    paired = {pair["b"] for pair in found.pairs}
    assert paired >= {step.name for step in steps if step.op in ("norm", "relu", "up", "add")}


@pytest.mark.parametrize("depth", [0, -1])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_keras_model_is_named(exported, fault, depth):
    steps, sound, path = exported
    site = fault_sites(steps, fault)[depth]
    faulty = cnnscope.load(to_keras(framework("keras"), planted(steps, fault, site)))
    for a, b in ((sound, faulty), (faulty, sound)):
        found = cnnscope.diff(a, b, PIXELS)
        assert found.first_difference == site
        assert fault not in CLUES or CLUES[fault] in " ".join(found.clues)

    # A convolution that was folded has no twin, and its normalisation stands for both.
    folded = site in cnnscope.diff(sound, path, PIXELS).unpaired["a"]
    want = norm_after(steps, site).name if folded else site
    found = cnnscope.diff(faulty, path, PIXELS)
    assert found.first_difference == want
    assert not folded or site in found.data["suspects"]["a"]
    backwards = cnnscope.diff(path, faulty, PIXELS)
    assert next(pair["b"] for pair in backwards.pairs if not pair["agrees"]) == want


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_an_export_is_named_wherever_it_is(exported, fault, tmp_path):
    steps, sound, _ = exported
    for site in fault_sites(steps, fault):
        to_onnx(planted(steps, fault, site), tmp_path / f"{site}.onnx", folded=True, seed=1)
        found = cnnscope.diff(sound, tmp_path / f"{site}.onnx", PIXELS)
        assert found.first_difference == (norm_after(steps, site) or find(steps, site)).name
        if norm_after(steps, site):
            assert site in found.data["suspects"]["a"]
            assert "folded" in found.unpaired["a"][site]


def find(steps, name):
    return next(step for step in steps if step.name == name)


@pytest.mark.parametrize("seed", range(24))
def test_random_networks_in_any_two_dialects(seed, tmp_path):
    random = np.random.default_rng(seed)
    steps = random_network(seed, blocks=5)
    dialects = dialects_of(seed)
    dialects[random.integers(2)]["seed"] = seed
    for fault in (None, *FAULTS):
        site = fault and random.choice(fault_sites(steps, fault))
        versions = [steps, planted(steps, fault, site) if fault else steps][
            :: random.choice([1, -1])
        ]
        a, b = tmp_path / f"a_{fault}.onnx", tmp_path / f"b_{fault}.onnx"
        nodes = to_onnx(versions[0], a, **dialects[0])
        to_onnx(versions[1], b, **dialects[1])
        found = cnnscope.diff(a, b, CHANNELS_FIRST)
        want = nodes.get(site, [None])
        if any(dialect["folded"] for dialect in dialects) and norm_after(steps, site):
            want = want + nodes[norm_after(steps, site).name]
        assert found.first_difference in want, found
    assert_accounts_for_every_layer(found, a, b)


def dialects_of(seed):
    return [{"folded": bool(seed >> i & 1), "split": bool(seed >> i + 2 & 1)} for i in (0, 1)]


def recorded(path, pixels):
    model = onnx.load(path)
    names = [step.output[0] for step in model.graph.node]
    values = runtime_values(model, pixels, names)
    return {name: values[name] for name in names}


@pytest.mark.parametrize("seed", range(16))
def test_a_recording_of_another_dialect_does_not_differ(seed, tmp_path):
    steps = random_network(100 + seed, blocks=5)
    ours, theirs = dialects_of(seed)
    to_onnx(steps, tmp_path / "a.onnx", **ours)
    to_onnx(steps, tmp_path / "b.onnx", **theirs, seed=seed if seed % 3 else None)
    arrays = recorded(tmp_path / "b.onnx", CHANNELS_FIRST)
    some = {f"net/{name}/Op:0": arrays[name] for name in list(arrays)[::2]}
    for recording in (arrays, some):
        found = cnnscope.diff(tmp_path / "a.onnx", recording, CHANNELS_FIRST)
        assert found.first_difference is None, found


def test_a_small_fault_is_not_blamed_on_a_step_that_was_folded(tmp_path):
    steps = random_network(seed=113, blocks=5)
    nodes = to_onnx(steps, tmp_path / "a.onnx", folded=True, split=True)
    steps[0].bias += np.float32(0.01)
    to_onnx(steps, tmp_path / "b.onnx", split=True)
    found = cnnscope.diff(tmp_path / "a.onnx", tmp_path / "b.onnx", CHANNELS_FIRST)
    assert found.first_difference == nodes[steps[0].name][-1]


def written(folder, name, nodes, shape=(1, 3, 8, 8), **stored):
    onnx.save(model_of(nodes, shape, **stored), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def weights(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def classifier(folder, name, pads=1, first=(), last=(), **changed):
    """`first` and `last` are operators to put after the convolution and at the end."""
    nodes = [node("Conv", "x k", "conv", pads=[pads] * 4)]
    for operator in (*first, "Relu", "Conv", "GlobalAveragePool", "Flatten", "Gemm", *last):
        more = {"Conv": " k2", "Gemm": " w"}.get(operator, "")
        nodes.append(node(operator, nodes[-1].output[0] + more, f"{operator}{len(nodes)}"))
    stored = {"k": weights(4, 3, 3, 3), "k2": weights(4, 4, 1, 1), "w": weights(4, 10) / 4}
    return written(folder, name, nodes, **stored | changed)


@pytest.mark.parametrize(
    ("change", "first", "agreeing"),
    [
        ({"pads": 0}, "conv", 0),
        ({"k": weights(4, 3, 5, 5)}, "conv", 0),
        ({"w": weights(4, 3)}, "Gemm5", 5),
        ({"last": ["Softmax"]}, "Gemm5", 5),
        ({"first": ["Tanh"]}, "Relu1", 1),
        ({"k2": weights(4, 4, 1, 1) * np.float32([[[1]], [[1]], [[np.nan]], [[1]]])}, "Conv2", 2),
        ({"k": np.zeros((4, 3, 3, 3), np.float32)}, "conv", 0),
        ({"first": ["Identity", "Dropout"], "last": ["Identity"]}, None, 6),
    ],
    ids=["shape", "window", "head", "softmax", "extra layer", "NaN", "dead", "identities"],
)
def test_changes_of_structure(change, first, agreeing, tmp_path):
    a, b = classifier(tmp_path, "a"), classifier(tmp_path, "b", **change)
    found = cnnscope.diff(a, b, weights(1, 3, 8, 8))
    assert found.first_difference == first
    assert [pair["agrees"] for pair in found.pairs] == [i < agreeing for i in range(6)]
    assert_accounts_for_every_layer(found, a, b)
    assert found.png().startswith(b"\x89PNG")


def test_layers_that_are_all_zero_pair_by_their_places(tmp_path):
    path = classifier(tmp_path, "a")
    found = cnnscope.diff(path, path, np.zeros((1, 3, 8, 8)))
    assert [pair["a"] for pair in found.pairs] == [pair["b"] for pair in found.pairs]
    assert len(found.pairs) == 6


def chain(folder, name, operators, **stored):
    """Each operator is a type and the names of its constants. Layer i is `name` and i."""
    nodes = []
    for i, (operator, *constants) in enumerate(map(str.split, operators)):
        source = f"{name}{i - 1}" if i else "x"
        nodes.append(node(operator, " ".join([source, *constants]), f"{name}{i}"))
    return written(folder, name, nodes, **stored)


def test_a_convolution_that_was_left_out_takes_no_others_twin(tmp_path):
    kernels = {f"k{i}": weights(3, 3, 1, 1, seed=i) for i in range(4)}
    a = chain(tmp_path, "a", ["Conv k0", "Conv k1", "Conv k2", "Conv k3"], **kernels)
    b = chain(tmp_path, "b", ["Conv k0", "Conv k2", "Conv k3"], **kernels)
    found = cnnscope.diff(a, b, weights(1, 3, 8, 8))
    assert (found.first_difference, found.data["suspects"]["a"]) == ("a2", ["a1"])


def test_models_that_were_trained_apart_pair_by_their_places(tmp_path):
    operators = [operator for i in range(8) for operator in (f"Conv k{i}", "Tanh")]
    shape = (1, 16, 4, 4)

    def trained(name, seed):
        kernels = {f"k{i}": weights(16, 16, 1, 1, seed=seed + i) for i in range(8)}
        return chain(tmp_path, name, operators, shape=shape, **kernels)

    found = cnnscope.diff(trained("a", 0), trained("b", 8), weights(*shape))
    assert [(pair["a"], pair["b"]) for pair in found.pairs] == [
        (f"a{i}", f"b{i}") for i in range(16)
    ]


def test_a_difference_that_the_next_layer_removes_is_still_named(tmp_path):
    nodes = [node("Conv", "x k bias", "conv"), node("InstanceNormalization", "conv one one")]
    stored = {"k": weights(4, 3, 3, 3), "one": np.ones(4, np.float32)}
    a = written(tmp_path, "a", nodes, bias=weights(4), **stored)
    b = written(tmp_path, "b", nodes, bias=weights(4, seed=1), **stored)
    found = cnnscope.diff(a, b, weights(1, 3, 8, 8))
    assert [pair["agrees"] for pair in found.pairs] == [False, True]


def test_a_jump_within_the_tolerance_is_mentioned(tmp_path):
    a = chain(tmp_path, "a", ["Relu", "Mul k"], k=1.0)
    b = chain(tmp_path, "b", ["Relu", "Mul k"], k=1 + 3e-5)
    found = cnnscope.diff(a, b, weights(1, 3, 8, 8))
    assert found.first_difference is None
    assert "jumps within the tolerance at 'a1'" in found.clues[0]


def test_a_softmax_may_magnify_the_rounding_of_large_logits(tmp_path):
    logits = np.float32([[1000, 1000, 0]])
    nodes = [node("Add", "x k", "logits"), node("Softmax", "logits")]
    a = written(tmp_path, "a", nodes, (1, 3), k=np.float32([0, 0, 0]))
    b = written(tmp_path, "b", nodes, (1, 3), k=np.float32([5e-4, 0, 0]))
    found = cnnscope.diff(a, b, logits)
    assert found.first_difference is None
    assert found.pairs[-1]["error"] > 5e-5
    assert cnnscope.diff(a, b, logits, tolerance=4e-5).first_difference == "y"


def test_equal_values_pair_whatever_computed_them(tmp_path):
    a = chain(tmp_path, "a", ["Mul k", "Relu"], k=np.float32([2, 3, 4]).reshape(3, 1, 1))
    b = chain(tmp_path, "b", ["Conv k", "Relu"], k=np.diag(np.float32([2, 3, 4]))[..., None, None])
    found = cnnscope.diff(a, b, weights(1, 3, 8, 8))
    assert [(pair["a"], pair["b"]) for pair in found.pairs] == [("a0", "b0"), ("a1", "b1")]


def test_a_nameless_recording_with_another_padding_is_caught(tmp_path):
    pixels = weights(1, 3, 8, 8)
    arrays = recorded(classifier(tmp_path, "b", pads=0), pixels).values()
    nameless = {f"arr_{i}": values for i, values in enumerate(arrays)}
    assert cnnscope.diff(classifier(tmp_path, "a"), nameless, pixels).first_difference == "conv"


@pytest.mark.parametrize("block", [["Abs"], ["Conv turn", "Identity"], ["Conv turn", "Add shift"]])
def test_a_fault_is_found_among_hundreds_of_like_layers(block, tmp_path):
    turn = np.linalg.qr(weights(3, 3))[0][..., None, None]
    stored = {"turn": turn, "shift": 0.01, "one": 1.0, "two": 2.0}
    a = chain(tmp_path, "a", [*block * 200, "Mul one", *block * 200], **stored)
    b = chain(tmp_path, "b", [*block * 200, "Mul two", *block * 200], **stored)
    pixels = weights(1, 3, 8, 8)
    for other in (b, recorded(b, pixels)):
        assert cnnscope.diff(b, other, pixels).first_difference is None
        found = cnnscope.diff(a, other, pixels)
        assert found.first_difference == f"a{200 * len(block)}", found


def test_flattening_in_another_order_is_a_fault_unless_the_kernel_follows(tmp_path):
    kernel = weights(3 * 64, 5)
    last = [node("Flatten", "t", "flat"), node("Gemm", "flat w")]
    a = written(tmp_path, "a", [node("Transpose", "x", "t", perm=[0, 2, 3, 1]), *last], w=kernel)
    rearranged = kernel.reshape(64, 3, 5).swapaxes(0, 1).reshape(kernel.shape)
    for name, w, first in (("b", rearranged, None), ("c", kernel, "flat")):
        b = written(tmp_path, name, [node("Identity", "x", "t"), *last], w=w)
        assert cnnscope.diff(a, b, weights(1, 3, 8, 8)).first_difference == first

    # After an earlier fault, no later pair agrees to show that the other order is harmless.
    b = written(tmp_path, "d", [node("Mul", "x k", "t"), *last], w=rearranged, k=1.2)
    assert "another order" in cnnscope.diff(a, b, weights(1, 3, 8, 8)).unpaired["a"]["flat"]


def test_a_quantised_model_shows_where_most_is_lost(tmp_path):
    from onnxruntime.quantization import QuantFormat, quantize_static

    class Pictures:
        def __init__(self):
            self.batches = iter([{"input": CHANNELS_FIRST}])

        def get_next(self):
            return next(self.batches, None)

    steps = random_network(seed=5)
    nodes = to_onnx(steps, tmp_path / "float.onnx", folded=True)
    quantize_static(tmp_path / "float.onnx", tmp_path / "q.onnx", Pictures(), QuantFormat.QDQ)
    found = cnnscope.diff(tmp_path / "float.onnx", tmp_path / "q.onnx", CHANNELS_FIRST)
    assert min(pair["error"] for pair in found.pairs[:-1]) > 1e-3
    assert max(pair["error"] for pair in found.pairs) < 0.1
    assert {pair["a"] for pair in found.pairs} >= {
        nodes[s.name][-1] for s in steps if s.op == "relu"
    }

    # A range that is far too wide, as an outlier in the calibration gives.
    site = nodes[[step.name for step in steps if step.op == "relu"][3]][-1]
    model = onnx.load(tmp_path / "q.onnx")
    scale = next(stored for stored in model.graph.initializer if stored.name == f"{site}_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * 40, scale.name))
    onnx.save(model, tmp_path / "coarse.onnx")
    assert (
        cnnscope.diff(
            tmp_path / "float.onnx", tmp_path / "coarse.onnx", CHANNELS_FIRST
        ).largest_jump
        == site
    )


def test_a_published_model_against_its_equalised_and_quantised_form(shared):
    models = shared / "models"
    a, b = models / "tfk_resnet8_cifar.h5", models / "resnet8_qdq_nhwc.onnx"
    found = cnnscope.diff(a, b, ROOT / "examples" / "cat.jpg")
    assert found.first_difference == "batch_normalization"
    assert len(found.pairs) == 22
    # The quantiser kept most of the converter's names, which hold Keras's.
    assert all(f"/{pair['a']}/" in pair["b"] for pair in found.pairs if "/" in pair["b"])
    assert found.pairs[0]["error"] > 0.5 > 0.05 > found.pairs[0]["rescaled_error"]
