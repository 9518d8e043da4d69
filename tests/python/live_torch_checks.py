"""Live PyTorch modules against their own forward hooks. test_live_torch.py runs this file."""

import dataclasses
import os
import tempfile
import warnings
from collections import Counter

import cnnscope
import numpy as np
import torch
import torchvision
from support import ROOT, assert_close
from torch import nn


def results_by_module(module, *inputs):
    results, calls = {}, Counter()

    def keep(name, output):
        if isinstance(output, torch.Tensor):
            results[f"{name}_{calls[name]}" if calls[name] else name] = output.detach().clone()
            calls[name] += 1

    hooks = [
        part.register_forward_hook(lambda _module, _inputs, output, name=name: keep(name, output))
        for name, part in module.named_modules()
        if name
    ]
    output = module.eval()(*inputs)
    for hook in hooks:
        hook.remove()
    return results, output


def check_every_module(module, *inputs, example=None, written_by="PyTorch"):
    for part in module.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.running_mean.normal_(0, 0.2)
            part.running_var.uniform_(0.5, 1.5)
    modes = [part.training for part in module.modules()]
    model = cnnscope.load(module, example or inputs)
    assert [part.training for part in module.modules()] == modes
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
    layers = model.run(list(inputs))
    assert not layers.skipped
    assert model.format.startswith(written_by)
    results, output = results_by_module(module, *inputs)
    for name, want in results.items():
        assert_close(layers[name], want, name=name)
    outputs = list(output.values()) if isinstance(output, dict) else [output]
    for name, want in zip(layers.outputs, outputs, strict=True):
        assert_close(layers[name], want.detach(), name=name)
    return model


class Branches(nn.Module):
    """Two inputs, a shared module, modules that change nothing, and several outputs."""

    def __init__(self):
        super().__init__()
        self.nothing = nn.Identity()
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.drop = nn.Dropout()
        self.output = nn.Linear(3, 2)

    def forward(self, a, b):
        merged = self.drop(self.conv(self.nothing(a)) - self.conv(b))
        return {"scores": self.output(merged.mean((2, 3)).view(a.size(0), -1)), "map": merged * 2}


class SegNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.pool = nn.Conv2d(3, 4, 3), nn.MaxPool2d(2, return_indices=True)
        self.middle, self.unpool = nn.Conv2d(4, 4, 1), nn.MaxUnpool2d(2)

    def forward(self, x):
        pooled, where = self.pool(self.conv(x))
        return self.unpool(self.middle(pooled), where)


def check_all():
    picture = torch.randn(2, 3, 64, 64)
    resnet = torchvision.models.resnet18()
    resnet.layer2.eval()
    model = check_every_module(resnet, picture, example=(picture[:1],))
    layers = model.run([ROOT / "examples/cat.jpg"] * 3, "layer4", preprocess="torch")
    assert layers["layer4"].shape == (3, 512, 2, 2)
    assert model.inputs == {"input": (None, 3, 64, 64)}
    assert model.summary().params >= sum(p.numel() for p in resnet.parameters())
    check_every_module(torchvision.models.mobilenet_v3_small(), picture)
    check_every_module(Branches(), picture, picture.flip(0).requires_grad_())
    body = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True)]
    check_every_module(SegNet(), picture)
    # torch.export cannot take the first, and its form of the second is not supported.
    for function in (lambda x: x if x.sum() > 0 else -x, lambda x: torch.cdist(x, x + 1)):
        check_every_module(nn.Sequential(*body, Calls(function)), picture, written_by="ONNX")

    plain = nn.Sequential(*body).eval()
    layers = cnnscope.load(torch.jit.script(plain), picture.numpy()).run(picture)
    assert_close(layers[layers.outputs[0]], plain(picture).detach())

    with np.testing.assert_raises_regex(cnnscope.UsageError, "needs an example"):
        cnnscope.load(plain)
    with np.testing.assert_raises_regex(cnnscope.Error, "Sequential: .* 3 channels"):
        cnnscope.load(plain, torch.zeros(1, 5, 8, 8))


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@dataclasses.dataclass
class Prediction:
    scores: torch.Tensor
    note: str
    maps: list


def check_wrappers_and_outputs():
    x = torch.randn(2, 3, 8, 8)
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 2, 1))
    want, _ = results_by_module(plain, x)
    in_place = nn.Sequential(*plain)
    in_place.compile(backend="eager")
    compiled = torch.compile(plain, backend="eager")
    parts = nn.Sequential(
        torch.compile(plain[0], backend="eager"), plain[1], nn.DataParallel(plain[2])
    )
    for module in (compiled, nn.DataParallel(compiled), in_place, parts):
        before = [name for name, _ in module.named_modules()]
        layers = cnnscope.load(module, x).run(x)
        assert [name for name, _ in module.named_modules()] == before
        for name, values in want.items():
            assert_close(layers[name], values, name=name)

    layers = cnnscope.load(Calls(torch.compile(lambda x: x.relu(), backend="eager")), x).run(x)
    assert_close(layers[layers.outputs[0]], x.relu())

    layers = cnnscope.load(Calls(lambda x: Prediction(x.mean((2, 3)), "", [-x])), x).run(x)
    for name, values in zip(layers.outputs, [x.mean((2, 3)), -x], strict=True):
        assert_close(layers[name], values)


def check_what_the_export_loses():
    x, example = torch.rand(3, 3, 8, 8) * 3, torch.ones(1, 3, 8, 8)
    for mended in (
        nn.AvgPool2d(3, 2, 1, count_include_pad=False, divisor_override=2),
        Calls(lambda x: nn.functional.avg_pool2d(x, (2, 3), divisor_override=1)),
        Calls(lambda x: x / x.max().item()),
        Calls(lambda x: x.reshape(len(x), -1)),
    ):
        layers = cnnscope.load(mended, example).run(x)
        assert_close(layers[layers.outputs[0]], mended(x))
    for function in (lambda x: x - float(x.mean()), lambda x: x if x.std() == 0 else -x):
        module = nn.Sequential(nn.ReLU(), Calls(function), nn.Conv2d(3, 3, 1))
        with np.testing.assert_raises_regex(cnnscope.Error, "layer '1' gives other values"):
            cnnscope.load(module, example)
    half = torchvision.models.resnet18().bfloat16()
    assert not cnnscope.load(half, torch.zeros(1, 3, 32, 32).bfloat16()).summary().data["skipped"]


if __name__ == "__main__":
    torch.manual_seed(0)
    warnings.filterwarnings("error", ".*could not be checked")
    check_all()
    check_wrappers_and_outputs()
    check_what_the_export_loses()
    assert not [name for name in os.listdir(tempfile.gettempdir()) if name.startswith("cnnscope")]
    print("checked")
