"""Explanations against PyTorch's autograd, Captum and pytorch-grad-cam. Slow."""

from pathlib import Path

import cnnscope
import numpy as np
import pytest
import torch_methods
import torch_transformers
from gradient_support import assert_same_gradient
from support import ROOT, assert_close
from test_onnx_torch import exported, run_with_torch
from torch_exports import PRETRAINED

pytestmark = pytest.mark.slow


def with_references(name, folder, script="torch_explanations.py"):
    script = Path(__file__).with_name(script)
    run_with_torch(script, name, ROOT / "examples/coffee.jpg", folder)
    return cnnscope.load(folder / "model.onnx"), np.load(folder / "references.npz")


@pytest.mark.parametrize("name", ["unusual", "mobilenet_v2", "convnext_tiny"])
def test_the_gradient_is_autograds(name, tmp_path):
    model, want = with_references(name, tmp_path)
    got = model.explain(want["x"], "gradient")
    assert got.class_index == want["class"]
    assert_same_gradient(got.values, want["gradient"], name)


def test_a_trained_resnet_matches_captum_and_pytorch_grad_cam(tmp_path):
    model, want = with_references(PRETRAINED, tmp_path)
    x = want["x"]
    for method in ("gradient", "guided", "deconvnet"):
        assert_same_gradient(model.explain(x, method).values, want[method], method)
    layer = "/layer2/layer2.1/act2/Relu_output_0"
    unit = model.explain(x, "deconvnet", layer=layer, channel=9, at=(12, 15))
    assert_same_gradient(unit.values, want["unit"], "one unit")
    for method in ("gradcam", "hirescam", "layercam"):
        assert_close(model.explain(x, method).values, want[method], name=method)


@pytest.mark.parametrize(
    ("picture", "word", "rows", "columns"),
    [("cat.jpg", "cat", (0, 6), (1, 5)), ("coffee.jpg", "espresso", (0, 3), (2, 4))],
)
def test_grad_cam_lies_on_the_subject(picture, word, rows, columns):
    model = cnnscope.load(exported(f"{PRETRAINED}.torchscript"))
    got = model.explain(ROOT / "examples" / picture, preprocess="torch")
    assert word in got.target
    subject = got.values[0, rows[0] : rows[1] + 1, columns[0] : columns[1] + 1]
    assert subject.max() == got.values.max()
    around = (got.values.sum() - subject.sum()) / (got.values.size - subject.size)
    assert subject.mean() > 2 * around


@pytest.mark.parametrize("name", torch_methods.LAST_MAPS)
def test_the_methods_of_many_passes_are_the_peers(name, tmp_path):
    model, want = with_references(name, tmp_path, "torch_methods.py")
    for method in torch_methods.METHODS:
        options = {"rise_masks": want["masks"]} if method == "rise" else {}
        got, expected = model.explain(want["x"], method, **options).values, want[method]
        if method == "eigencam":  # A principal component's sign is arbitrary.
            expected = (expected * np.sign(np.vdot(expected, got))).clip(0)
        print(name, method, np.abs(got - expected).max() / np.abs(expected).max())
        if method == "integrated":
            # Ties at ReLUs fall either way in 50 passes, so Captum's float64 is the judge.
            ours, theirs = (np.linalg.norm(each - want["exact"]) for each in (got, expected))
            print(name, ours, theirs, np.linalg.norm(expected))
            assert ours < 2 * theirs
        else:
            assert_close(got, expected, name=method)


@pytest.mark.parametrize("name", torch_transformers.CASES)
def test_tokens_are_explained_as_with_a_reshape_written_by_hand(name, tmp_path):
    run_with_torch(torch_transformers.__file__, ROOT / "examples/cat.jpg", tmp_path, name)
    stem = tmp_path / torch_transformers.file_name(name)
    model, want = cnnscope.load(f"{stem}.onnx"), np.load(f"{stem}.npz")
    _, module, extra, _ = torch_transformers.CASES[name]
    for method in ("gradcam", "hirescam"):
        got = model.explain(want["x"], method, layer=module, class_index=int(want["class"]))
        assert_close(got.values, want[method], name=method)
    if extra:
        layers = [want[key] for key in want if key.startswith("attention")]
        heads = model.explain(want["x"], "attention").values
        assert_close(heads.reshape(1, heads.shape[1], -1), layers[-1][:, :, 0, extra:])
        same = flow = np.eye(layers[0].shape[-1])
        for weights in layers:
            flow = (weights[0].mean(0) + same) / 2 @ flow
        assert_close(model.explain(want["x"], "rollout").values.ravel(), flow[0, extra:])
