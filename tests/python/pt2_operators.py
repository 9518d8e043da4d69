"""Exports small functions as .pt2, each with PyTorch's values, for test_pt2_torch.py.

usage: pt2_operators.py FOLDER [NAME...]

Each is a function of an x of (2, 4, 7, 9), and gives a list of results.
"""

import sys
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed
from pt2_export import export_with_hooks, trained_looking
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
quantized = torch.ops.quantized_decomposed


class Case(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def each(*modules, on=lambda x: x):
    return Case(lambda x, *parts: [part(on(x)) for part in parts], *modules)


def unary(names, on=lambda x: x):
    return Case(lambda x: [getattr(torch, name)(on(x)) for name in names.split()])


def writes(x):
    y = x * 2
    early, row = y[:, 1:3], y[0, :, 2]
    y[:, :2] += 1
    y[..., ::2] = x[..., 4:]
    y[1, 3] = 5
    y.transpose(1, 3)[:, 2:4].relu_()
    y.view(2, -1)[:, 7:90].neg_()
    y.chunk(2, 1)[1].mul_(3)
    y.unbind(2)[4].zero_()
    y.reshape(8, 63)[2].clamp_(max=0.5)
    # These are copies, and leave y alone.
    y.transpose(1, 2).reshape(2, -1).add_(1)
    y.transpose(1, 2).contiguous().add_(1)
    y.to(torch.float32, copy=True).add_(1)
    y.transpose(2, 3).contiguous(memory_format=torch.channels_last).add_(1)
    y.float().sub_(0.5)
    canvas = torch.zeros(2, 4, 9, 9)
    canvas[:, :, 1:8] = y
    canvas.unsqueeze_(0)
    z = x.clone()
    z[z > 1] = 0.25
    z[:, [0, 2]] = x[:, 1:3]
    z[[0, 1], :, [2, 5]] = x[0, :, 0]
    z.masked_fill_(x < -1, 2)
    return [y, early * 1, row * 1, canvas, z]


def blocks(x):
    with torch.no_grad():
        y, z = x + 1, x * 2
    with torch.autocast("cpu", enabled=False):
        return [y * z, z.relu_(), x / x.max().item()]


def unpooling(x):
    results = []
    for size, stride, padding in [(2, 2, 0), (3, 3, 1)]:
        y, where = F.max_pool2d(x, size, stride, padding, return_indices=True)
        results += [where, F.max_unpool2d(y * 2, where, size, stride, padding, x.shape)]
    y, where = F.max_pool1d(x[0], 2, return_indices=True)
    results.append(F.max_unpool1d(y, where, 2, output_size=[9]))
    y, where = F.max_pool3d(x[None], 2, return_indices=True)
    return [
        *results,
        F.max_unpool3d(y, where, 2, output_size=(4, 7, 9)),
        *F.adaptive_max_pool2d(x, (7, 3), True),
    ]


def interpolations(x):
    sizes = [{"size": (13, 5)}, {"size": (1, 18)}, {"scale_factor": (1.7, 0.6)}]
    options = [{"mode": "nearest"}, {"mode": "nearest-exact"}, {"mode": "area"}] + [
        {"mode": mode, **more}
        for mode in ("bilinear", "bicubic")
        for more in ({}, {"align_corners": True}, {"antialias": True})
    ]
    return [F.interpolate(x, **size, **option) for size in sizes for option in options] + [
        F.interpolate(x[0], scale_factor=2.5, mode="linear"),
        F.interpolate(x[0], 20),
        F.interpolate(x[None], (5, 3, 11), mode="trilinear"),
        F.interpolate(x[None], scale_factor=2),
    ]


def sampling(x):
    grids = [F.affine_grid(x[:, 0, :2, :3], (2, 4, 5, 6), corners) for corners in (False, True)]
    return grids + [
        F.grid_sample(x, grids[0], mode, outside, outside == "border")
        for mode, outside in [
            ("bilinear", "zeros"),
            ("bicubic", "border"),
            ("nearest", "reflection"),
        ]
    ]


def attention(x):
    attend, seen = F.scaled_dot_product_attention, torch.arange(49).view(7, 7) % 3 > 0
    return [
        attend(x, x.flip(2), x * 2),
        attend(x, x, x, is_causal=True, scale=0.2),
        attend(x, x, x, seen),
        attend(x, x, x, seen & (torch.arange(7)[:, None] > 0)),
        attend(x, x, x, x[..., :7]),
        attend(x, x[:, :2], x[:, 2:], enable_gqa=True),
    ]


def indexing(x):
    best = x[:, 0, 0].topk(3).indices
    rows, order = torch.tensor([[0, 6], [-1, 2]]), x.argsort(2)
    return [
        *x.topk(2, 1, largest=False),
        *x.sort(descending=True),
        x[:, :, rows],
        x[:, :, rows, rows],
        x[:, [1, 3], :, [2, 4]],
        x[:, :, torch.tensor([[1], [5], [0]]), torch.tensor([8, 2])],
        x[:, torch.tensor([True, False, True, True])],
        x[torch.arange(2)[:, None], :, :, best],
        x.index_select(3, best[0]),
        x.gather(2, order[:, :2]),
        x.take_along_dim(order, 2),
        x.scatter(2, order[:, :, :3], x * 2),
        x.scatter(2, order[:, :, :3], 4.0),
        x.scatter_add(2, order // 2, x),
        x.index_put((torch.tensor([0, 0, 1]),), x[:1], accumulate=True),
        F.embedding(best, x[0, 0].T),
        F.one_hot(best, 9),
    ]


def quantization(x):
    scales, zeros = torch.tensor([0.02, 0.03, 0.01, 0.05]), torch.tensor([0, 3, -4, 1]).int()
    whole, by_channel = (0.02, 3, -128, 127, torch.int8), (scales, zeros, 1, -128, 127, torch.int8)
    return [
        torch.fake_quantize_per_tensor_affine(x, 0.02, 100, 0, 255),
        torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -128, 127),
        quantized.dequantize_per_tensor(quantized.quantize_per_tensor(x, *whole), *whole),
        quantized.dequantize_per_channel(
            quantized.quantize_per_channel(x, *by_channel), *by_channel
        ),
    ]


def stored_oddly():
    parts = [
        nn.Conv2d(4, 6, 3).to(memory_format=torch.channels_last),
        nn.Linear(9, 9),
        nn.Linear(9, 4),
    ]
    parts[2].weight = nn.Parameter(parts[1].weight.detach()[1::2])
    parts[2].bias = nn.Parameter(torch.randn(1).expand(4))
    parts[1].bias = nn.Parameter(torch.randn(20)[5:14])
    return each(*parts)


ACTIVATIONS = (
    "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish PReLU ReLU "
    "ReLU6 RReLU SELU Sigmoid SiLU Softplus Softshrink Softsign Softmax2d Tanh Tanhshrink"
)
# fmt: off
CASES = {
    "activations": each(
        *(getattr(nn, name)() for name in ACTIVATIONS.split()), nn.CELU(0.4), nn.GELU("tanh"),
        nn.PReLU(4), nn.Softplus(2, 1), nn.Threshold(0.3, -2), nn.GLU(1), nn.LogSoftmax(2),
        nn.Softmin(0), nn.Hardtanh(-0.2, 3), on=lambda x: x * 3),
    "functions": unary(
        "abs asinh atan ceil cos cosh deg2rad erf erfc exp exp2 expm1 floor frac neg rad2deg "
        "reciprocal round sign sin sinh square trunc"),
    "functions_of_shares": unary(
        "acos asin atanh log log10 log1p log2 logit rsqrt sqrt tan", torch.sigmoid),
    "functions_of_non_numbers": unary(
        "isfinite isinf isnan nan_to_num", lambda x: x.round() / x.trunc()),
    "arithmetic": Case(lambda x: [
        torch.add(x, x[0], alpha=2), torch.sub(x, 1, alpha=3), 2 - x, 2 / x, 2**x, x**3,
        x.abs() ** x[0], x // 0.3, x % 0.7, x.fmod(-0.7), x.div(0.3, rounding_mode="trunc"),
        x.lerp(x[0], 0.3), x.addcmul(x, x[0], value=2), x.addcdiv(x, x[0]), x.atan2(x[0]),
        x.maximum(x[0]), x.min(x[0]), x.clamp(-0.5), x.clamp_max(0.1), x.clamp(x[0], x[1]),
        x.round(decimals=1), x.where(x > 0, x[0]), torch.where(x <= 0, 1.0, 2.0), (x + 9).acosh()]),
    "logic_and_types": Case(lambda x: [
        (x > 0) & (x[0] < 1), (x >= 0) | (x[0] != 1), (x > 0) ^ (x[0] > 0), ~(x == x[0]),
        x.relu().logical_or(x[0].relu()), (x > 0) + (x[0] > 0), (x * 3).long(), x.relu().bool(),
        (x * 3).int() // 2, (x * 3).int() / 2, (x.abs() * 50).byte() + 200, x.double().sum(1),
        x.type_as(x > 0), (x > 0).sum(2), x.long() ** 2]),
    "reductions": Case(lambda x: [
        x.sum(), x.mean((2, 3), True), x.prod(1), x.amax((0, 2)), x.amin(-1), x.max(), *x.max(1),
        *x.min(2, True), x.argmax(), x.argmin(3), (x > 1).any(2), (x > -2).all(), x.var(1),
        x.std((2, 3), correction=0, keepdim=True), *torch.var_mean(x, 2, unbiased=False), x.std(),
        x.norm(), x.norm(1, 2), torch.linalg.norm(x, dim=(2, 3)), x.norm(torch.inf, 1),
        F.normalize(x, 3), x.logsumexp((1, 2)), x.cumsum(2), F.cosine_similarity(x, x[0, :, :1])]),
    "views": Case(lambda x: [
        x.view(8, -1), x.flatten(1, 2), x.unflatten(3, (3, -1)), x[:1].squeeze(), x.squeeze((0, 1)),
        x[None, ..., 1:-1:3], x[:, :1].expand(3, -1, 5, -1, -1), x[0].expand_as(x), x[0, 0].t(),
        x.mT, x.swapaxes(0, 2), x.movedim((0, 1), (3, 0)), x.narrow(2, -3, 2), x[:, -1],
        *x.split(4, 3), *x.split([1, 6], 2), *x.chunk(4, 2), *x.tensor_split(4, 3),
        *x.tensor_split([2, -1], 2), *x.unbind(), x.unfold(2, 3, 2), x.unfold(3, 3, 3),
        x.diagonal(1, 2, 3), x.diagonal(-2, 3, 1), x[1].as_strided((3, 4), (2, 11))]),
    "movement": Case(lambda x: [
        torch.cat([x, torch.empty(0), x[:, :1]], 1), torch.stack([x, -x], -1),
        x.repeat(2, 1, 2, 1, 1),
        x.tile(2), x.repeat_interleave(2, 2), x.flip(1, 3), x.roll((2, -3), (2, 3)), x.roll(5),
        x.rot90(-1, (2, 3)), x.tril(1), x.triu(), *torch.broadcast_tensors(x[0, 0], x[:, :1, :1]),
        *torch.meshgrid(x[0, 0, 0], x[0, 0, :, 0], indexing="xy"),
        x.slice_scatter(x[:, :2], 1, 1, None, 2), x.select_scatter(x[0], 0, 1)]),
    "constants": Case(lambda x: [
        x + torch.arange(1, 5.5, 0.5), x * torch.linspace(-1, 2, 9), x + torch.eye(7, 9),
        x + x.new_full((9,), 3), x * torch.full_like(x, 2.5, dtype=torch.long), x.new_ones(3),
        x + torch.tensor(2.0), torch.zeros_like(x) + x.size(1), x.clone().fill_(x.max())]),
    "convolutions": each(
        nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2),
        nn.Conv2d(4, 8, 3, groups=4, bias=False),
        nn.Conv2d(4, 3, (2, 4), padding="same", dilation=(3, 1)),
        nn.Conv3d(2, 3, 2, padding="valid"),
        nn.Conv2d(4, 3, 3, padding=2, padding_mode="circular"),
        nn.ConvTranspose2d(4, 6, 3, (2, 3), 1, (1, 2), 2, dilation=(2, 1)),
        nn.ConvTranspose3d(2, 2, 2, 2),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 3, 1)), nn.PixelShuffle(2),
        nn.Sequential(nn.Upsample(scale_factor=2), nn.PixelUnshuffle(2)), nn.ChannelShuffle(2),
        nn.Sequential(nn.Unfold((2, 3), (2, 1), 1, 2), nn.Fold((7, 9), (2, 3), (2, 1), 1, 2))),
    "sequences": each(
        nn.Conv1d(7, 3, 3, 2), nn.ConvTranspose1d(7, 2, 4, 2, 1), nn.MaxPool1d(2),
        nn.AvgPool1d(3, 1, 1),
        nn.AdaptiveAvgPool1d(4), nn.AdaptiveMaxPool1d(2), nn.BatchNorm1d(7), nn.ReflectionPad1d(2),
        on=lambda x: x[0]),
    "pooling": each(
        nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2, ceil_mode=True), nn.MaxPool2d(2, 1, dilation=2),
        nn.AvgPool2d(2, 2, 1, ceil_mode=True), nn.AvgPool2d(3, 2, 1, True, False), nn.AvgPool3d(2),
        nn.AvgPool2d(2, 2, 0, True, divisor_override=3), nn.LPPool2d(2, 2), nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveAvgPool2d((3, 12)), nn.AdaptiveAvgPool3d((3, None, 2)), nn.AdaptiveMaxPool2d(1),
        nn.AdaptiveMaxPool2d((4, 3)), nn.LocalResponseNorm(2)),
    "padding": Case(lambda x: [
        F.pad(x, (1, -2, 0, 3, 1, 0), value=2), F.pad(x, (3, -7, 2, 1), "reflect"),
        F.pad(x, (2, 0, -1, 3), "replicate"), F.pad(x, (1, 2, 3, -1), "circular")]),
    "normalization": each(
        nn.BatchNorm2d(4, affine=False), nn.BatchNorm2d(4, track_running_stats=False),
        nn.InstanceNorm2d(4, affine=True), nn.InstanceNorm2d(4, track_running_stats=True),
        nn.GroupNorm(2, 4), nn.LayerNorm((7, 9)), nn.LayerNorm(9, bias=False), nn.RMSNorm(9)),
    "matrices": Case(lambda x: [
        x @ x[0].mT, x @ x[0, 0, 0], x[0, 0, 0].dot(x[1, 1, 1]), x[0, 0, 0].outer(x[1, 1, :, 1]),
        torch.addmm(x[0, 0, 0, :7], x[0, 0], x[1, 1].T, beta=2, alpha=3),
        torch.baddbmm(x[0, ..., :7], x[0], x[1].mT), torch.einsum("bchw,bdhw->bcd", x, x)]),
    "recurrence": each(
        nn.LSTM(9, 5, 2, bidirectional=True, batch_first=True),
        nn.LSTM(9, 5, bias=False, proj_size=3),
        nn.GRU(9, 3, 2, bidirectional=True), nn.RNN(9, 3, nonlinearity="relu"), on=lambda x: x[0]),
    "transformer": each(nn.TransformerEncoderLayer(9, 3, 8, batch_first=True), on=lambda x: x[0]),
    "stored_oddly": stored_oddly(),
    **{function.__name__: Case(function) for function in (
        writes, blocks, unpooling, interpolations, sampling, attention, indexing, quantization)},
}
# fmt: on

if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        x = torch.randn(2, 4, 7, 9, generator=torch.Generator().manual_seed(0))
        export_with_hooks(trained_looking(CASES[name]), x, Path(sys.argv[1], name), decomposed=True)
