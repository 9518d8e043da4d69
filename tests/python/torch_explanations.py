"""Exports a PyTorch network, with what autograd, Captum and pytorch-grad-cam make of a picture.

Usage: python torch_explanations.py NAME PICTURE FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch_exports
from captum import attr
from PIL import Image
from pytorch_grad_cam import GradCAM, HiResCAM, LayerCAM
from torch import nn


class Unusual(nn.Module):
    """What Keras has no layers for: a kernel computed from the input, and groups in an adjoint."""

    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 8, 3, stride=2)
        self.up = nn.ConvTranspose2d(8, 6, 3, stride=2, groups=2, output_padding=1)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.down(x), 3, 2, ceil_mode=True)
        x = nn.functional.conv2d(x, x[0, :, :3, :3].unsqueeze(1), stride=2, groups=8)
        return self.up(x).square().mean((2, 3))


def references(network, x, last_maps):
    top = int(network(x).argmax())
    found = {"x": x.numpy(), "class": top}
    x = x.clone().requires_grad_()
    found["gradient"] = torch.autograd.grad(network(x)[0, top], x)[0].numpy()
    if last_maps is None:
        return found
    found["guided"] = attr.GuidedBackprop(network).attribute(x, top).numpy()
    found["deconvnet"] = attr.Deconvolution(network).attribute(x, top).numpy()
    unit = attr.NeuronDeconvolution(network, network.layer2).attribute(x, (9, 12, 15))
    found["unit"] = unit.numpy()
    for method in (GradCAM, HiResCAM, LayerCAM):
        with method(network, [last_maps]) as cam:
            cam(x, None)
            maps, slopes = (
                cam.activations_and_grads.activations,
                cam.activations_and_grads.gradients,
            )
            raw = cam.get_cam_image(x, last_maps, None, maps[0].numpy(), slopes[0].numpy(), False)
        found[method.__name__.lower()] = raw.clip(0)
    return found


def main(name, picture, folder):
    torch.manual_seed(0)
    if name == torch_exports.PRETRAINED:
        network = torch_exports.pretrained(name)[0]
    else:
        network = Unusual() if name == "unusual" else torch_exports.with_healthy_weights(name)[0]
    for module in network.modules():
        if hasattr(module, "inplace"):
            module.inplace = False
    pixels = np.asarray(Image.open(picture).convert("RGB").resize((224, 224)), np.float32)
    x = torch.from_numpy((pixels.transpose(2, 0, 1)[None] - 115) / 58).contiguous()
    torch.onnx.export(network, (x,), Path(folder) / "model.onnx", dynamo=False)
    last_maps = network.layer4 if name == torch_exports.PRETRAINED else None
    np.savez(Path(folder) / "references.npz", **references(network, x, last_maps))


if __name__ == "__main__":
    main(*sys.argv[1:])
