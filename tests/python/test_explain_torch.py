"""Explanations against PyTorch's autograd, Captum and pytorch-grad-cam. Slow."""

from pathlib import Path

import cnnscope
import numpy as np
import pytest
from gradient_support import assert_same_gradient
from support import ROOT, assert_close
from test_onnx_torch import exported, run_with_torch
from torch_exports import PRETRAINED

pytestmark = pytest.mark.slow


def with_references(name, folder):
    script = Path(__file__).with_name("torch_explanations.py")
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
