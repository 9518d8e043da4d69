"""PyTorch's exports, layer by layer against ONNX Runtime. Slow.

CNNSCOPE_TORCH_PYTHON is an interpreter that has PyTorch. CNNSCOPE_EXPORTS may name a folder in
which to keep the exports.
"""

import json
import os
import subprocess
from pathlib import Path

import cnnscope
import numpy as np
import onnx
import onnx_backend
import pytest
import torch_exports
from onnx_support import noise, runtime_values
from support import ROOT, assert_close

pytestmark = pytest.mark.slow


def run_with_torch(*arguments):
    if "CNNSCOPE_TORCH_PYTHON" not in os.environ:
        pytest.skip("CNNSCOPE_TORCH_PYTHON does not name an interpreter with PyTorch")
    command = [os.environ["CNNSCOPE_TORCH_PYTHON"], *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def exported(name):
    folder = Path(os.environ.get("CNNSCOPE_EXPORTS", ROOT / "build" / "exports"))
    run_with_torch(torch_exports.__file__, folder, name)
    return folder / f"{name}.onnx"


@pytest.mark.parametrize("name", torch_exports.EXPORTS)
def test_every_layer_matches_onnx_runtime(name):
    path = exported(name)
    model = onnx.load(path)
    x = noise((1, 3, 224, 224))
    layers = cnnscope.load(path).run(x)
    assert not layers.skipped
    assert {n.output[0] for n in model.graph.node if n.op_type == "Conv"} <= set(layers)
    for layer, want in runtime_values(model, x, list(layers)).items():
        assert 1e-3 < np.abs(want).max() < 1e4, f"{layer} has died or blown up"
        assert_close(layers[layer], want, name=layer)


def test_a_pretrained_network_calls_the_cat_a_cat(shared):
    path = exported(f"{torch_exports.PRETRAINED}.torchscript")
    layers = cnnscope.load(path).run(shared / "images" / "cat.png", preprocess="torch")
    labels = json.loads(onnx.load(path).metadata_props[0].value)
    best = layers[layers.outputs[0]].argmax()
    # ImageNet's five house cats.
    assert 281 <= best <= 285 and "cat" in labels[best]


@pytest.mark.parametrize("suite", ["pytorch-converted", "pytorch-operator"])
def test_every_claimed_backend_case_from_pytorch_passes(suite):
    # onnx 1.24 has dropped these suites, so they come from the older one beside PyTorch.
    package = Path(run_with_torch("-c", "import onnx; print(onnx.__path__[0])").strip())
    cases = list(onnx_backend.stored_cases(package / "backend" / "test" / "data" / suite))
    assert f"{len(cases)} in `{suite}`" in onnx_backend.PAGE.read_text(), len(cases)
    assert onnx_backend.failures(cases) == {}
