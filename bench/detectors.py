"""The shapes of two small detectors, up to their decoded boxes and scores."""

import torch
from torch import Tensor, nn


def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


def dense(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return conv(inputs, outputs, 3, stride)


def separable(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(conv(inputs, inputs, 3, stride, inputs), conv(inputs, outputs))


def doubled(x: Tensor) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=2.0)


def cell_corners(x: Tensor) -> Tensor:
    """The x and y of each of a map's cells, as two rows."""
    rows, columns = (torch.arange(float(extent)) for extent in map(int, x.shape[2:]))
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, first: nn.Module, second: nn.Module, shortcut: bool) -> None:
        super().__init__()
        self.layers, self.shortcut = nn.Sequential(first, second), shortcut

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.shortcut else self.layers(x)


class C2f(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, depth: int = 1, shortcut: bool = False) -> None:
        super().__init__()
        self.half_width = half = outputs // 2
        self.first, self.last = conv(inputs, outputs), conv((2 + depth) * half, outputs)
        self.blocks = nn.ModuleList(
            Block(dense(half, half), dense(half, half), shortcut) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split([self.half_width] * 2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class CSP(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, depth: int = 1, shortcut: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        blocks = (Block(conv(half, half), separable(half, half), shortcut) for _ in range(depth))
        self.deep = nn.Sequential(conv(inputs, half), *blocks)
        self.shallow, self.last = conv(inputs, half), conv(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(torch.cat([self.deep(x), self.shallow(x)], 1))


class Pyramid(nn.Module):  # type: ignore[misc]
    """Max pooling at three scales, each from the last one or all from the first."""

    def __init__(self, width: int, cascade: bool) -> None:
        super().__init__()
        self.first, self.last = conv(width, width // 2), conv(2 * width, width)
        self.cascade = cascade

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for size in (5, 5, 5) if self.cascade else (5, 9, 13):
            source = parts[-1 if self.cascade else 0]
            parts.append(nn.functional.max_pool2d(source, size, 1, size // 2))
        return self.last(torch.cat(parts, 1))


class YoloV8n(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> nn.Module:
            return nn.Sequential(dense(width // 2, width, 2), C2f(width, width, depth, True))

        def heads(width: int, outputs: int) -> nn.Module:
            return nn.ModuleList(
                nn.Sequential(dense(n, width), dense(width, width), nn.Conv2d(width, outputs, 1))
                for n in (64, 128, 256)
            )

        self.fine = nn.Sequential(dense(3, 16, 2), stage(32, 1), stage(64, 2))
        self.middle = stage(128, 2)
        self.coarse = nn.Sequential(stage(256, 1), Pyramid(256, cascade=True))
        self.merge = nn.ModuleList([C2f(384, 128), C2f(192, 64), C2f(192, 128), C2f(384, 256)])
        self.down = nn.ModuleList([dense(64, 64, 2), dense(128, 128, 2)])
        self.boxes, self.classes = heads(64, 64), heads(80, 80)
        self.expectation = nn.Conv2d(16, 1, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.merge[0](torch.cat([doubled(coarse), middle], 1))
        fine = self.merge[1](torch.cat([doubled(middle), fine], 1))
        middle = self.merge[2](torch.cat([self.down[0](fine), middle], 1))
        coarse = self.merge[3](torch.cat([self.down[1](middle), coarse], 1))
        maps = (fine, middle, coarse)
        cells = [
            torch.cat([self.boxes[i](m), self.classes[i](m)], 1).view(1, 144, -1)
            for i, m in enumerate(maps)
        ]
        bins, scores = torch.cat(cells, 2).split([64, 80], 1)
        sides = self.expectation(bins.view(1, 4, 16, -1).transpose(1, 2).softmax(1))
        before, after = sides.view(1, 4, -1).split([2, 2], 1)
        corners = [cell_corners(m) for m in maps]
        strides = torch.cat([torch.full_like(c[0], 8 << i) for i, c in enumerate(corners)])
        centres = torch.cat(corners, 1) + 0.5
        low, high = centres - before, centres + after
        boxes = torch.cat([(low + high) / 2, high - low], 1) * strides
        return torch.cat([boxes, scores.sigmoid()], 1)


class YoloXNano(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> nn.Module:
            return nn.Sequential(separable(width // 2, width, 2), CSP(width, width, depth, True))

        def each_scale(outputs: int = 0) -> nn.Module:
            return nn.ModuleList(
                nn.Conv2d(64, outputs, 1)
                if outputs
                else nn.Sequential(separable(64, 64), separable(64, 64))
                for _ in range(3)
            )

        self.fine = nn.Sequential(dense(12, 16), stage(32, 1), stage(64, 3))
        self.middle = stage(128, 3)
        self.coarse = nn.Sequential(
            separable(128, 256, 2), Pyramid(256, cascade=False), CSP(256, 256)
        )
        self.narrow = nn.ModuleList([conv(256, 128), conv(128, 64)])
        self.merge = nn.ModuleList([CSP(256, 128), CSP(128, 64), CSP(128, 128), CSP(256, 256)])
        self.down = nn.ModuleList([separable(64, 64, 2), separable(128, 128, 2)])
        self.stems = nn.ModuleList(conv(width, 64) for width in (64, 128, 256))
        self.where, self.what = each_scale(), each_scale()
        self.boxes, self.objects, self.classes = each_scale(4), each_scale(1), each_scale(80)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(torch.cat([x[..., j::2, i::2] for i in (0, 1) for j in (0, 1)], 1))
        middle = self.middle(fine)
        coarse = self.narrow[0](self.coarse(middle))
        middle = self.narrow[1](self.merge[0](torch.cat([doubled(coarse), middle], 1)))
        fine = self.merge[1](torch.cat([doubled(middle), fine], 1))
        middle = self.merge[2](torch.cat([self.down[0](fine), middle], 1))
        coarse = self.merge[3](torch.cat([self.down[1](middle), coarse], 1))
        cells = []
        for i, features in enumerate((fine, middle, coarse)):
            stem = self.stems[i](features)
            where, what = self.where[i](stem), self.what[i](stem)
            scores = [self.objects[i](where).sigmoid(), self.classes[i](what).sigmoid()]
            cells.append(torch.cat([self.boxes[i](where), *scores], 1).flatten(2))
        return torch.cat(cells, 2).permute(0, 2, 1)
