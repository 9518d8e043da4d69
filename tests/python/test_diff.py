"""The `diff` command and function: inputs, recordings, reports and figures."""

import io
import json
import os
import zipfile

import cnnscope
import numpy as np
import onnx
import onnxruntime
import pytest
from diff_networks import SIZE, fault_sites, planted, random_network, to_onnx
from onnx_support import model_of, node
from PIL import Image
from support import ROOT, run_program

CAT = ROOT / "examples" / "cat.jpg"
STEPS = random_network(seed=1)
SITE = fault_sites(STEPS, "kernel")[3]
PIXELS = np.random.default_rng(0).random((1, 3, SIZE, SIZE), dtype=np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")
    to_onnx(STEPS, folder / "sound.onnx")
    to_onnx(STEPS, folder / "folded.onnx", folded=True)
    to_onnx(planted(STEPS, "kernel", SITE), folder / "faulty.onnx")
    np.save(folder / "pixels.npy", PIXELS)
    return folder


def recorded(path):
    """Every layer, as ONNX Runtime computes it."""
    model = onnx.load(path)
    names = [step.output[0] for step in model.graph.node]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(zip(names, session.run(names, {"input": PIXELS}), strict=True))


def test_the_command_says_when_nothing_differs(files):
    done = run_program("diff", files / "sound.onnx", files / "folded.onnx", CAT)
    assert "no difference" in done.stdout
    assert "preprocessing of both" in done.stderr
    done = run_program("diff", files / "sound.onnx", files / "folded.onnx", CAT, "--json")
    assert json.loads(done.stdout)["first_difference"] is None


def test_errors_and_differences_are_those_of_onnx_runtime(files, tmp_path):
    arguments = "diff", files / "sound.onnx", files / "faulty.onnx", files / "pixels.npy"
    done = run_program(*arguments, "--json", "-o", tmp_path / "apart.npy", status=4)
    report = json.loads(done.stdout)
    a, b = recorded(files / "sound.onnx"), recorded(files / "faulty.onnx")
    assert report["first_difference"] == SITE
    assert [pair["a"] for pair in report["pairs"]] == list(a)
    for pair in report["pairs"]:
        x, y = a[pair["a"]], b[pair["b"]]
        want = np.linalg.norm(x - y) / max(np.linalg.norm(x), np.linalg.norm(y))
        assert pair["error"] == pytest.approx(want, abs=1e-5)
        assert pair["largest_difference"] == pytest.approx(np.abs(x - y).max(), abs=1e-4)
    want = (b[SITE] - a[SITE]).transpose(0, 2, 3, 1)
    np.testing.assert_allclose(np.load(tmp_path / "apart.npy"), want, atol=1e-4)

    done = run_program(*arguments, "-o", tmp_path / "diff.png", status=4)
    assert f"first difference: '{SITE}'" in done.stdout
    assert f"▶ {SITE} " in done.stdout
    assert Image.open(tmp_path / "diff.png").width > 1000
    run_program(*arguments, "--tolerance", "2")


def test_the_result_shows_itself(files):
    arguments = files / "sound.onnx", cnnscope.load(files / "faulty.onnx"), CAT
    found = cnnscope.diff(*arguments)
    assert f"first difference: '{SITE}'" in repr(found)
    assert "<img" in found._repr_html_()
    last = cnnscope.diff(*arguments, layer=STEPS[-1].name)
    assert last.difference().shape == (1, 10)
    assert Image.open(io.BytesIO(last.png())).size != Image.open(io.BytesIO(found.png())).size
    assert cnnscope.diff(*arguments, threads=1).data == found.data


def test_names_from_files_stay_text():
    arrays = {"<script>\x1b[2J": np.arange(40.0)}
    found = cnnscope.diff(arrays, arrays)
    assert "<script>" not in found._repr_html_()
    assert "\x1b" not in repr(found)


LAYOUTS = {
    "as it is": lambda i, name, x: (name, x),
    "channels last": lambda i, name, x: (f"net/{name}/Op:0", np.moveaxis(x, 1, -1)),
    "no batch, no names": lambda i, name, x: (f"arr_{i}", x[0].astype(np.float64)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("source", "first"), [("sound", None), ("faulty", SITE)])
def test_a_model_against_another_runtimes_layers(files, tmp_path, layout, source, first):
    layers = recorded(files / f"{source}.onnx")
    arrays = dict(LAYOUTS[layout](i, *layer) for i, layer in enumerate(layers.items()))
    np.savez_compressed(tmp_path / "layers.npz", **arrays, labels=np.array(["cat", {}]))
    found = cnnscope.diff(files / "sound.onnx", tmp_path / "layers.npz", PIXELS)
    assert found.first_difference == first
    assert list(found.unpaired["b"]) == ["labels"]
    backwards = cnnscope.diff(arrays, files / "sound.onnx", PIXELS)
    assert backwards.first_difference == dict(zip(layers, arrays, strict=True)).get(first)


def test_a_recording_of_other_pixels_is_caught_at_the_input(files):
    arrays = recorded(files / "sound.onnx") | {"input": PIXELS}
    assert cnnscope.diff(files / "sound.onnx", arrays, PIXELS).first_difference is None
    assert cnnscope.diff(files / "sound.onnx", arrays, PIXELS * 2).first_difference == "input"


def test_a_recorded_output_that_lost_its_softmax_differs(files):
    *_, (_, logits), (name, _) = recorded(files / "sound.onnx").items()
    assert cnnscope.diff(files / "sound.onnx", {name: logits}, PIXELS).first_difference == name


def test_a_mask_with_its_height_and_width_swapped_differs(tmp_path):
    kernel = np.random.default_rng(0).normal(size=(1, 3, 1, 1)).astype(np.float32)
    for name, order in (("last", [0, 2, 3, 1]), ("swapped", [0, 3, 2, 1]), ("first", [0, 1, 2, 3])):
        nodes = [node("Conv", "x k", "conv"), node("Transpose", "conv", perm=order)]
        onnx.save(model_of(nodes, PIXELS.shape, k=kernel), tmp_path / f"{name}.onnx")
    mask = np.einsum("nchw,c->nhw", PIXELS, kernel.ravel())
    swapped = mask.swapaxes(1, 2)
    sound = [tmp_path / "first.onnx", {"y": mask}, {"y": mask[..., None]}, {"y": mask[None]}]
    faulty = [tmp_path / "swapped.onnx", {"y": swapped}, {"y": swapped[..., None]}]
    for others, first in ((sound, None), (faulty, "y")):
        for other in others:
            assert cnnscope.diff(tmp_path / "last.onnx", other, PIXELS).first_difference == first


def test_two_recordings_need_no_input(files, tmp_path):
    for name in ("sound", "faulty"):
        np.savez(tmp_path / name, **recorded(files / f"{name}.onnx"))
    done = run_program("diff", tmp_path / "sound.npz", tmp_path / "faulty.npz", "--json", status=4)
    assert json.loads(done.stdout)["first_difference"] == SITE


def one_convolution(folder, name, shape, before=(), scale=1.0):
    kernel = np.random.default_rng(0).normal(size=(4, 3, 3, 3)).astype(np.float32) * scale
    nodes = [*before, node("Conv", f"{'t' if before else 'x'} k", "conv"), node("Relu", "conv")]
    onnx.save(model_of(nodes, shape, k=kernel, by=1 / 255), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def test_each_model_gets_the_same_pixels_in_its_own_layout(tmp_path):
    first = one_convolution(tmp_path, "first", [1, 3, "h", "w"])
    to_first = node("Transpose", "x", "t", perm=[0, 3, 1, 2])
    last = one_convolution(tmp_path, "last", [1, 10, 12, 3], [to_first])
    array = np.random.default_rng(0).random((10, 12, 3))
    for given in (CAT, array, array.transpose(2, 0, 1)[None]):
        assert cnnscope.diff(first, last, given).first_difference is None
        assert cnnscope.diff(last, first, given).first_difference is None


def test_the_pixel_range_is_decided_once(tmp_path):
    inside = one_convolution(tmp_path, "inside", [1, 3, 8, 8], [node("Mul", "x by", "t")])
    folded = one_convolution(tmp_path, "folded", [1, 3, 8, 8], scale=1 / 255)
    plain = one_convolution(tmp_path, "plain", [1, 3, 8, 8])
    assert cnnscope.load(folded).run(CAT).preprocessing.name == "unit"
    for a, b in ((inside, folded), (folded, inside)):
        found = cnnscope.diff(a, b, CAT)
        assert (found.first_difference, found.preprocessing.name) == (None, "raw")
    assert "--preprocess-b" in run_program("diff", inside, plain, CAT, status=4).stderr
    run_program("diff", inside, plain, CAT, "--preprocess-b", "unit")


def test_layers_that_cannot_run_leave_it_done_in_part(tmp_path):
    nodes = [node("Relu", "x", "relu"), node("Mystery", "relu", domain="custom")]
    onnx.save(model_of(nodes, [1, 3, 8, 8]), tmp_path / "a.onnx")
    done = run_program("diff", tmp_path / "a.onnx", tmp_path / "a.onnx", CAT, status=3)
    assert "cannot be computed" in done.stdout


def test_what_cannot_be_compared_is_refused(files, tmp_path):
    def refusal(other, *more, status=1):
        done = run_program("diff", files / "sound.onnx", other, *more, status=status)
        assert not done.stdout
        return done.stderr

    np.savez(tmp_path / "other.npz", weights=np.ones((7, 11)))
    assert "no layer in common" in refusal(tmp_path / "other.npz", CAT, "--json")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "other.npz").read_bytes()[:200])
    assert "cut.npz: is not a .npz file, or is damaged" in refusal(tmp_path / "cut.npz", CAT)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", b"0")
        archive.filelist[0].file_size = 1 << 40
    assert "past the limit" in refusal(tmp_path / "huge.npz", CAT)
    # Bytes that would fit in memory, but not as floats.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    with zipfile.ZipFile(tmp_path / "bytes.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(256):
            with archive.open(f"{number}.npy", "w") as entry:
                np.save(entry, np.zeros(2000, np.uint8))
            archive.filelist[-1].file_size = memory // 512
    assert "this machine's memory" in refusal(tmp_path / "bytes.npz", CAT)
    assert "same pixels" in refusal(one_convolution(tmp_path, "small", [1, 3, 8, 8]), CAT)

    same, pixels = files / "sound.onnx", files / "pixels.npy"
    assert "nothing was given" in refusal(same, status=2)
    assert "tolerance" in refusal(same, CAT, "--tolerance", "-1", status=2)
    assert "Did you mean 'conv_0'" in refusal(same, CAT, "--layer", "conv0", status=2)
    assert "one of the inputs" in refusal(same, pixels, "-o", pixels, status=2)
    assert ".png" in refusal(same, CAT, "-o", tmp_path / "diff.txt", status=2)
