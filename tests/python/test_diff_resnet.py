"""An honest quantisation of timm's ResNet-18, against ONNX Runtime's one layer at a time. Slow."""

import cnnscope
import numpy as np
import onnx
import pytest
import torch_exports
from diff_quantised import changed, coarsened, crops, effect, outputs, quantised
from test_onnx_torch import exported

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    batches = [(batch - mean) / std for batch in crops(folder, 224, 16)]
    return exported(f"{torch_exports.PRETRAINED}.torchscript"), folder, batches


@pytest.mark.parametrize("per_channel", [False, True])
def test_the_worst_three_are_among_onnx_runtimes_worst_five(resnet, per_channel, tmp_path):
    a, folder, batches = resnet
    exact, alone = outputs(a, batches), {}
    for layer in onnx.load(a).graph.node:
        if layer.op_type in ("Conv", "Gemm", "Add", "GlobalAveragePool"):
            options = {"per_channel": per_channel, "nodes_to_quantize": [layer.name]}
            one = quantised(a, tmp_path / "one.onnx", batches, **options)
            alone[layer.output[0]] = effect(exact, outputs(one, batches))
    b = quantised(a, tmp_path / "b.onnx", batches, per_channel=per_channel)
    ours = cnnscope.diff(a, b, folder, preprocess="torch").culprits
    theirs = sorted(alone, key=alone.get, reverse=True)
    print(*(f"{each['effect']:.4f} {each['layer']}" for each in ours[:8]), sep="\n")
    print(*(f"{alone[name]:.4f} {name} by ONNX Runtime" for name in theirs[:8]), sep="\n")
    assert {each["layer"] for each in ours[:3]} <= set(theirs[:5])


def test_ruined_weights_are_named(resnet, tmp_path):
    a, folder, batches = resnet
    layer = next(each for each in onnx.load(a).graph.node if "layer2.1/conv1" in each.name)
    honest = quantised(a, tmp_path / "honest.onnx", batches)
    b = changed(honest, tmp_path / "b.onnx", **{f"{layer.input[1]}_quantized": coarsened})
    worst = cnnscope.diff(a, b, folder / "00.png", preprocess="torch").culprits[0]
    assert (worst["layer"], worst["cause"]) == (layer.output[0], "coarse weights")
