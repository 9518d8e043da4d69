"""Exports the benchmarks' networks from PyTorch, with random weights at a healthy scale.

usage: export_networks.py FOLDER FILE...

Each file is NAME.onnx or NAME.pt2.
"""

import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import timm
import torch
from detectors import YoloV8n, YoloXNano
from torch import nn
from torchvision import models


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: Sequence[int], axes: int = 2) -> None:
        super().__init__()
        conv, up, pool = (
            (nn.Conv2d, nn.ConvTranspose2d, nn.MaxPool2d)
            if axes == 2
            else (nn.Conv3d, nn.ConvTranspose3d, nn.MaxPool3d)
        )

        def block(inputs: int, outputs: int) -> nn.Module:
            first, second = (
                conv(inputs, outputs, 3, padding=1),
                conv(outputs, outputs, 3, padding=1),
            )
            return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

        self.pool = pool(2)
        self.down = nn.ModuleList(map(block, [3, *widths], widths))
        self.up = nn.ModuleList(up(a, b, 2, 2) for b, a in pairwise(widths))
        self.merge = nn.ModuleList(block(2 * width, width) for width in widths[:-1])
        self.head = conv(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = self.pool(skips[-1])
        x = self.down[-1](x)
        for level in reversed(range(len(skips))):
            x = self.merge[level](torch.cat([skips[level], self.up[level](x)], 1))
        return self.head(x)


PHOTO = (1, 3, 224, 224)
WIDTHS = (32, 64, 128, 256)
NETWORKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "vgg16_convolutions": (lambda: models.vgg16().features, PHOTO),
    "vgg16": (models.vgg16, PHOTO),
    "resnet18": (models.resnet18, PHOTO),
    "resnet50": (models.resnet50, PHOTO),
    "resnet50_trained": (models.resnet50, PHOTO),
    "mobilenet_v2": (models.mobilenet_v2, PHOTO),
    "unet": (lambda: UNet(WIDTHS), (1, 3, 256, 256)),
    "efficientnet_b0": (models.efficientnet_b0, PHOTO),
    "mobilenet_v3_small": (models.mobilenet_v3_small, PHOTO),
    "yolox_nano": (YoloXNano, (1, 3, 416, 416)),
    "yolov8n": (YoloV8n, (1, 3, 640, 640)),
    "vit_small": (lambda: timm.create_model("vit_small_patch16_224"), PHOTO),
    "swin_tiny": (lambda: timm.create_model("swin_tiny_patch4_window7_224"), PHOTO),
    "mobilevit_small": (lambda: timm.create_model("mobilevit_s"), (1, 3, 256, 256)),
    "densenet121": (models.densenet121, PHOTO),
    "inception_v3": (lambda: models.inception_v3(init_weights=False), (1, 3, 299, 299)),
    "convnext_tiny": (models.convnext_tiny, PHOTO),
    "resnext50": (models.resnext50_32x4d, PHOTO),
    "shufflenet_v2": (models.shufflenet_v2_x1_0, PHOTO),
    "unet_3d": (lambda: UNet((16, 32, 64), 3), (1, 3, 64, 64, 64)),
    "unet_odd_sizes": (lambda: UNet((19, 37, 75)), (1, 3, 204, 332)),
    "resnet18_batch_32": (models.resnet18, (32, 3, 224, 224)),
    "unet_10x_pixels": (lambda: UNet(WIDTHS), (1, 3, 640, 1024)),
    "resnet18_4_megapixels": (models.resnet18, (1, 3, 1728, 2304)),
}


def healthy_network(name: str) -> nn.Module:
    torch.manual_seed(0)
    network = NETWORKS[name][0]().eval()
    if name == "resnet50_trained":
        network.load_state_dict(timm.create_model("resnet50.a1_in1k", pretrained=True).state_dict())
        return network
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            nn.init.kaiming_normal_(module.weight)
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.5, 1)
            nn.init.normal_(module.bias, 0, 0.1)
    return network


def export(name: str, path: Path) -> None:
    network, shape = healthy_network(name), NETWORKS[name][1]
    partial = path.with_suffix(".part")
    if path.suffix == ".pt2":
        with partial.open("wb") as file:
            torch.export.save(torch.export.export(network, (torch.zeros(shape),)), file)
    else:
        torch.onnx.export(network, (torch.zeros(shape),), partial, opset_version=17, dynamo=False)
    partial.rename(path)


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        export(Path(wanted).stem, Path(sys.argv[1], wanted))
