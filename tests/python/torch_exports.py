"""Exports PyTorch's well-known networks to ONNX, for the slow tests and the benchmarks.

Usage: python torch_exports.py FOLDER [NAME...]

It needs torch, torchvision, timm and onnxscript. Each NAME is NETWORK.EXPORTER, and becomes
FOLDER/NAME.onnx unless that exists. With no names, it makes all of EXPORTS.
"""

import json
import sys
import tempfile
from pathlib import Path

FAMILIES = [
    "resnet50",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "convnext_tiny",
    "shufflenet_v2_x1_0",
    "deeplabv3_mobilenet_v3_large",
]
EXPORTERS = ["torchscript", "dynamo"]
PRETRAINED = "resnet18.a1_in1k"
RANDOM_EXPORTS = [f"{family}.{exporter}" for family in FAMILIES for exporter in EXPORTERS]
EXPORTS = [*RANDOM_EXPORTS, f"{PRETRAINED}.torchscript"]


def with_healthy_weights(name):
    """A torchvision network whose activations neither vanish nor explode, so that every layer
    tests something. Fresh networks have zero biases and normalisations that do nothing."""
    import torch
    import torchvision

    torch.manual_seed(0)
    options = {"weights_backbone": None} if name.startswith("deeplab") else {}
    network = torchvision.models.get_model(name, weights=None, **options)
    with torch.no_grad():
        for key, parameter in network.named_parameters():
            if key.endswith("bias"):
                parameter.normal_(0, 0.1)
            elif parameter.squeeze().ndim == 1:
                parameter.uniform_(0.5, 1)
        network.eval()
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.train()
        # Pictures that differ in contrast and colour give pooled features a variance too.
        network(torch.randn(4, 3, 128, 128) * (0.5 + torch.rand(4, 3, 1, 1)))
    return network.eval(), {}


def pretrained(name):
    import timm

    network = timm.create_model(name, pretrained=True).eval()
    classes = timm.data.ImageNetInfo()
    labels = [classes.index_to_description(i) for i in range(classes.num_classes())]
    return network, {"labels": json.dumps(labels)}


def export(name, target):
    import onnx
    import torch

    network_name, exporter = name.rsplit(".", 1)
    make = pretrained if network_name == PRETRAINED else with_healthy_weights
    network, metadata = make(network_name)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch) / target.name
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, 224, 224),),
            draft,
            input_names=["input"],
            dynamo=exporter == "dynamo",
            verbose=False,
        )
        if metadata:
            model = onnx.load(draft)
            onnx.helper.set_model_props(model, metadata)
            onnx.save(model, draft)
        # The model moves after its external data, so that it is whole once it exists.
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file == draft):
            file.replace(target.parent / file.name)


def main(folder, *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or EXPORTS:
        target = Path(folder) / f"{name}.onnx"
        if not target.exists():
            export(name, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
