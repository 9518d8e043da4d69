"""Which layer a quantiser hurt, and whether two models give the same answers."""

import json

import cnnscope
import numpy as np
import onnx
import pytest
from diff_networks import SIZE, random_network, to_keras, to_onnx
from diff_quantised import changed, coarsened, crops, effect, outputs, quantised
from onnx_support import model_of, node, noise
from PIL import Image
from support import ROOT, interrupt_program, run_program

UNIT = {"preprocess": "unit"}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    return folder, crops(folder, SIZE, 12)


def written(path, nodes, shape=(1, 3, SIZE, SIZE), **stored):
    onnx.save(model_of(nodes, shape, **stored), path)
    return path


def three_convolutions(path, tail=(), channels=5, **stored):
    nodes = [
        node("Conv", "x k1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("Conv", "r1 k2", "c2", pads=[1] * 4),
        node("Relu", "c2", "r2"),
        node("Conv", "r2 k3", "c3"),
    ]
    k1, k3 = noise((8, 3, 3, 3), 1), noise((channels, 8, 1, 1), 3)
    kernels = {"k1": k1 - k1.mean((1, 2, 3), keepdims=True), "k2": noise((8, 8, 3, 3), 2) / 8}
    return written(path, [*nodes, *tail], **(kernels | {"k3": k3} | stored))


POOLED = [node("GlobalAveragePool", "c3", "pooled"), node("Flatten", "pooled", "logits")]


def spoiled_at_random(seed, form, folder, batches):
    """A float network and its spoiled quantisation, the layer that is spoiled, and the cause."""
    random = np.random.default_rng(seed)
    source = folder / "float.onnx"
    # Without the softmax, whose own rounding can outweigh a fault in so insensitive a network.
    to_onnx(random_network(seed)[:-1], source, folded=True)
    honest = quantised(source, folder / "honest.onnx", batches, form)
    nodes = onnx.load(source).graph.node
    layer = random.choice([each for each in nodes if each.op_type == "Conv"])
    readers = [each for each in nodes if layer.output[0] in each.input]
    result = (readers[0] if readers[0].op_type == "Relu" else layer).output[0]
    faults = {
        "coarse weights": {f"{layer.input[1]}_quantized": coarsened},
        "clipping": {f"{result}_scale": lambda scale: scale / 8},
        "few steps in use": {f"{result}_scale": lambda scale: scale * 100},
    }
    # Elsewhere the next layer's bias is counted in this scale, and would be spoiled too.
    cause = random.choice(list(faults)) if form == "QDQ" else "coarse weights"
    return source, changed(honest, folder / "bad.onnx", **faults[cause]), layer.output[0], cause


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_layer_spoiled_at_random_is_ranked_first(form, pictures, tmp_path):
    folder, batches = pictures
    missed = []
    for seed in range(20):
        a, b, layer, cause = spoiled_at_random(seed, form, tmp_path, batches)
        worst = cnnscope.diff(a, b, folder, **UNIT).culprits[0]
        if (worst["layer"], worst["cause"]) != (layer, cause):
            missed.append(f"{seed}: {layer} has {cause}, not {worst}")
    assert len(missed) <= 1, "\n".join(missed)


def test_effects_and_agreement_are_those_of_onnx_runtime(pictures, tmp_path):
    folder, batches = pictures
    a = three_convolutions(tmp_path / "a.onnx", POOLED, channels=100)
    faults = {"k1": lambda k: k + noise(k.shape) / 20, "k2": lambda k: k + noise(k.shape) / 20}
    b = changed(a, tmp_path / "b.onnx", **faults)
    found = cnnscope.diff(a, b, folder, **UNIT)
    ours = outputs(a, batches)
    alone = {
        layer: effect(ours, outputs(changed(a, tmp_path / "one.onnx", **{k: faults[k]}), batches))
        for layer, k in (("c1", "k1"), ("c2", "k2"))
    }
    assert {each["layer"]: each["effect"] for each in found.culprits} == pytest.approx(alone, 1e-3)
    assert found.culprits[0]["layer"] == max(alone, key=alone.get)
    same = ours.argmax(1) == outputs(b, batches).argmax(1)
    assert 0 < same.mean() < 1
    assert found.agreement == pytest.approx(same.mean())
    assert sorted(found.data["differing"]) == [
        str(folder / f"{i:02}.png") for i in np.flatnonzero(~same)
    ]
    assert cnnscope.diff(a, b, folder, threads=1, **UNIT).data == found.data


def test_masks_agree_by_their_positions(pictures, tmp_path):
    folder, batches = pictures
    a = three_convolutions(tmp_path / "a.onnx", [node("Softmax", "c3", axis=1)])
    honest = quantised(a, tmp_path / "honest.onnx", batches)
    b = changed(honest, tmp_path / "b.onnx", k2_quantized=coarsened)
    found = cnnscope.diff(a, b, folder, **UNIT)
    same = outputs(a, batches).argmax(1) == outputs(b, batches).argmax(1)
    assert found.data["task"] == "mask"
    assert found.agreement == pytest.approx(same.mean(), abs=2e-3) and same.mean() < 0.95
    assert (found.culprits[0]["layer"], found.culprits[0]["layers"]) == ("c2", ["c2", "r2"])


def detector(path):
    """Gives (1, 4 + classes, anchors), with boxes in pixels, as YOLOv8 does."""
    side, cells = 256, 16
    centres = (np.mgrid[:cells, :cells][::-1].reshape(2, -1) + 0.5) * side / cells
    nodes = [
        node("AveragePool", "x", "small", kernel_shape=[16, 16], strides=[16, 16]),
        node("Conv", "small k1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("Conv", "r1 k2", "offsets"),
        node("Reshape", "offsets rows_of_4", "flat"),
        node("Add", "flat anchors", "boxes"),
        node("Conv", "r1 k3 bias", "logits"),
        node("Reshape", "logits rows_of_3", "flat_logits"),
        node("Sigmoid", "flat_logits", "scores"),
        node("Concat", "boxes scores", "table", axis=1),
    ]
    k1 = noise((8, 3, 3, 3), 1)
    stored = {
        "k1": k1 - k1.mean((1, 2, 3), keepdims=True),
        "k2": noise((4, 8, 1, 1), 2),
        "k3": noise((3, 8, 1, 1), 3),
        "bias": [-2.0] * 3,
        "anchors": np.float32([*centres, *np.full_like(centres, 40)])[None],
    }
    shapes = {"rows_of_4": [1, 4, -1], "rows_of_3": [1, 3, -1]}
    return written(path, nodes, (1, 3, side, side), **stored, **shapes)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_one_scale_for_boxes_and_scores(form, tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    batches = crops(folder, 256, 3)
    a = detector(tmp_path / "a.onnx")
    found = cnnscope.diff(a, quantised(a, tmp_path / "b.onnx", batches, form), folder, **UNIT)
    assert found.data["task"] == "boxes" and found.agreement < 0.6
    assert cnnscope.load(tmp_path / "b.onnx").predict(folder, **UNIT)[0].task == "boxes"
    assert found.culprits[0]["layer"] == "table"
    assert found.culprits[0]["cause"] == "one scale for boxes and scores"
    sound = quantised(a, tmp_path / "c.onnx", batches, form, op_types_to_quantize=["Conv"])
    assert cnnscope.diff(a, sound, ROOT / "examples" / "cat.jpg", **UNIT).agreement > 0.8


def test_values_past_float16s_range(pictures, tmp_path):
    def halved(kernel):
        return kernel.astype(np.float16)

    large = {"k1": noise((8, 3, 3, 3)) * 300, "k2": noise((8, 8, 3, 3)) * 300}
    for kernels, cause in (({}, None), (large, "float16's range")):
        a = three_convolutions(tmp_path / "a.onnx", POOLED, **kernels)
        b = changed(a, tmp_path / "b.onnx", k1=halved, k2=halved, k3=halved)
        worst = cnnscope.diff(a, b, pictures[0], **UNIT).culprits[0]
        assert worst["cause"] == cause
    assert worst["layer"] == "c2"


def test_a_scale_that_pooling_shares_counts_once(pictures, tmp_path):
    folder, batches = pictures
    tail = [node("MaxPool", "c3", "pool", kernel_shape=[2, 2]), node("Conv", "pool k4")]
    a = three_convolutions(tmp_path / "a.onnx", tail, k4=noise((4, 5, 1, 1)))
    honest = quantised(a, tmp_path / "honest.onnx", batches)
    b = changed(honest, tmp_path / "b.onnx", c3_scale=lambda scale: scale * 50)
    ranked = [each["layer"] for each in cnnscope.diff(a, b, folder, **UNIT).culprits]
    assert ranked[0] == "c3" and "pool" not in ranked


def test_means_are_rounded_again(pictures, tmp_path):
    pool = node("AveragePool", "c3", "pool", kernel_shape=[4, 4])
    a = three_convolutions(tmp_path / "a.onnx", [pool])
    model = onnx.load(quantised(a, tmp_path / "b.onnx", pictures[1]))
    for each in model.graph.node[-2:]:
        each.input[1:] = ["c3_scale", "c3_zero_point"]
    onnx.save(model, tmp_path / "b.onnx")
    found = cnnscope.diff(a, tmp_path / "b.onnx", pictures[0], **UNIT)
    effects = {each["layer"]: each["effect"] for each in found.culprits}
    assert effects["pool"] > effects["c3"]


def test_channels_that_the_next_layer_scales_back_are_no_fault(pictures, tmp_path):
    a = three_convolutions(tmp_path / "a.onnx", POOLED)
    factors = np.float32([0.2, 3] * 4)[:, None, None]
    faults = {"k1": lambda k: k * factors[:, None], "k2": lambda k: k / factors}
    b = changed(a, tmp_path / "b.onnx", **faults, k3=lambda k: k + noise(k.shape))
    assert [each["layer"] for each in cnnscope.diff(a, b, pictures[0], **UNIT).culprits] == ["c3"]


def test_keras_against_its_spoiled_int8_conversion(pictures, tmp_path):
    from keras_support import framework
    from tflite_support import converted, operator_types, packed, unpacked

    batches = pictures[1]
    steps = random_network(seed=3)
    model = to_keras(framework("keras"), steps)
    model.save(tmp_path / "a.keras")
    contents = converted(model, [np.concatenate(batches).transpose(0, 2, 3, 1)], "int8")
    a, b = cnnscope.load(tmp_path / "a.keras"), tmp_path / "b.tflite"
    named = []
    for number, kind in enumerate(operator_types(unpacked(contents))):
        if not kind.endswith("CONV_2D"):
            continue
        flat = unpacked(contents)
        graph = flat.subgraphs[0]
        buffer = flat.buffers[graph.tensors[graph.operators[number].inputs[1]].buffer]
        buffer.data = coarsened(buffer.data.view(np.int8)).astype(np.int8).view(np.uint8)
        b.write_bytes(packed(flat))
        worst = cnnscope.diff(a, b, np.concatenate(batches).transpose(0, 2, 3, 1)).culprits[0]
        assert worst["cause"] == "coarse weights"
        assert (
            f"/{worst['layer']}/".encode() in graph.tensors[graph.operators[number].outputs[0]].name
        )
        named.append(worst["layer"])
    assert sorted(named) == sorted(step.name for step in steps if step.op == "conv")


def test_the_command_gives_the_verdict_first(pictures, tmp_path):
    folder, batches = pictures
    a = three_convolutions(tmp_path / "a.onnx", POOLED, channels=100)
    b = changed(
        quantised(a, tmp_path / "q.onnx", batches), tmp_path / "b.onnx", k2_quantized=coarsened
    )
    for given in (folder, folder / "00.png"):
        done = run_program("diff", a, b, given, "-o", tmp_path / "diff.png", status=4)
        lines = done.stdout.splitlines()
        assert lines[0].startswith("answers: ")
        assert "'c2' (Conv)" in lines[2] and "coarse weights" in lines[3]
        report = json.loads(run_program("diff", a, b, given, "--json", status=4).stdout)
        found = cnnscope.diff(a, b, given)
        assert report["agreement"] == found.agreement
        assert report["culprits"][0]["effect"] == pytest.approx(found.culprits[0]["effect"], 0.01)
    same = json.loads(run_program("diff", a, a, folder, "--json").stdout)
    assert (same["agreement"], same["culprits"], same["inputs"]) == (1, [], 12)


def test_pictures_of_many_sizes_and_one_that_is_damaged(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    (folder / "0.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    a = three_convolutions(tmp_path / "a.onnx", shape=(1, 3, "h", "w"))
    assert "0.png" in run_program("diff", a, a, folder, status=1).stderr
    for side in (20, 24, 31):
        Image.open(ROOT / "examples" / "cat.jpg").resize((side, 18)).save(folder / f"{side}.png")
    assert "0.png" in run_program("diff", a, a, folder, status=3).stderr
    found = cnnscope.diff(a, changed(a, tmp_path / "b.onnx", k2=np.negative), folder)
    assert (found.data["inputs"], found.data["trial_inputs"]) == (3, 3)
    assert [each["layer"] for each in found.culprits] == ["c2"]
    assert len(found.data["failures"]) == 1


def test_a_pair_that_the_user_chooses_stands(pictures, tmp_path):
    def branches(name, left, right):
        nodes = [node("Conv", "x kl", "left"), node("Conv", "x kr", "right")]
        kernels = {"kl": noise((4, 3, 3, 3), left), "kr": noise((4, 3, 3, 3), right)}
        return written(tmp_path / name, [*nodes, node("Sub", "left right")], **kernels)

    a, b, picture = branches("a.onnx", 1, 2), branches("b.onnx", 2, 1), pictures[0] / "00.png"

    def twins(*sides, **options):
        return {each["a"]: each["b"] for each in cnnscope.diff(*sides, picture, **options).pairs}

    assert twins(a, b)["left"] == "right"
    assert twins(a, b, pair={"left": "left"}) == {"left": "left", "right": "right", "y": "y"}
    layers = cnnscope.load(a).run(picture)
    arrays = {"one": layers["left"], "two": layers["right"]}
    assert twins(arrays, a, pair={"one": "right"})["one"] == "right"
    done = run_program("diff", a, b, picture, "--pair", "left=left", status=4)
    assert "first difference: 'left'" in done.stdout
    for pairs, message in (
        (["left=lefty"], "B has no layer 'lefty'. Did you mean 'left'?"),
        (["left"], "--pair takes"),
        (["left=y", "right=y"], "only one pair"),
    ):
        flags = [f"--pair={pair}" for pair in pairs]
        assert message in run_program("diff", a, b, picture, *flags, status=2).stderr


def test_channels_are_zeroed_in_a_alone(pictures, tmp_path):
    a = three_convolutions(tmp_path / "a.onnx", shape=(1, 3, "h", "w"))
    for b in (a, three_convolutions(tmp_path / "b.onnx")):
        found = cnnscope.diff(a, b, pictures[0], zero={"r1": [0, 1]})
        assert [each["layer"] for each in found.culprits] == ["r1"]


def test_progress_is_told_and_may_stop_the_work(pictures, tmp_path):
    a = three_convolutions(tmp_path / "a.onnx")
    b = changed(a, tmp_path / "b.onnx", k2=np.negative)
    heard = []
    cnnscope.diff(a, b, pictures[0], progress=lambda *counts: heard.append(counts))
    assert heard == [(done + 1, total) for total in (12, 12 * 5) for done in range(total)]

    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cnnscope.diff(a, b, pictures[0], progress=stop)


def test_ctrl_c_stops_a_long_run(tmp_path):
    nodes = [
        node("Conv", f"{'x' if i == 0 else i} k", f"{i + 1}", pads=[1] * 4) for i in range(200)
    ]
    kernel = np.full((3, 3, 3, 3), 1 / 27, np.float32)
    a = written(tmp_path / "a.onnx", nodes, (1, 3, 96, 96), k=kernel)
    b = changed(a, tmp_path / "b.onnx", k=lambda k: k * 1.01)
    pictures = [ROOT / "examples" / "cat.jpg"] * 32
    interrupt_program("diff", a, b, *pictures, "-o", tmp_path / "o.png", once_it_shows="trials")
    assert not (tmp_path / "o.png").exists()
