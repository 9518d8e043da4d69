"""Makes the pictures in docs/sampling.md. cnnscope computes every panel; Matplotlib lays them out.

Run it from the repository, after `make python`, with the packages in requirements/test.txt.
"""

from pathlib import Path

import numpy as np
from cnnscope import ops
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
Row = dict[str, ops.Array]

MATRIX = np.array([[1, 3, 2, 1], [4, 2, 0, 5], [7, 1, 3, 2], [0, 6, 9, 4]], "f")[None, ..., None]
ONES = np.ones((3, 3, 1, 1), np.float32)
SOBEL = np.outer([1, 2, 1], [-1, 0, 1])


def photograph(extent: int) -> ops.Array:
    with Image.open(ROOT / "examples" / "cat.jpg") as picture:
        face = picture.crop((110, 30, 366, 286)).resize((extent, extent), Image.Resampling.LANCZOS)
    return np.asarray(np.asarray(face)[None] / 255, np.float32)


def for_each_colour(weights: object) -> ops.Array:
    """One filter as a kernel for three groups of one channel."""
    return np.tile(np.asarray(weights, np.float32)[:, :, None, None], 3)


def draw(axes: Axes, title: str, array: ops.Array) -> None:
    values = array[0]
    axes.set_title(f"{title}\n{values.shape[0]}×{values.shape[1]}", fontsize=10)
    axes.set_axis_off()
    if values.shape[-1] == 3:
        axes.imshow(values.clip(0, 1), interpolation="nearest")
        return
    peak = values.max()
    axes.imshow(values[..., 0], cmap="Blues", vmin=0, vmax=peak * 1.15)
    for (row, column), value in np.ndenumerate(values[..., 0]):
        colour = "white" if value > 0.65 * peak else "black" if value else "0.65"
        size = min(12, 75 / len(values))
        axes.text(column, row, f"{value:.3g}", ha="center", va="center", color=colour, size=size)


def save(name: str, *rows: Row) -> None:
    columns = max(map(len, rows))
    figure = Figure((2.2 * columns, 2.6 * len(rows)), layout="constrained")
    for top, row in enumerate(rows):
        for left, (title, array) in enumerate(row.items()):
            draw(figure.add_subplot(len(rows), columns, top * columns + left + 1), title, array)
    path = ROOT / "docs" / "images" / f"sampling-{name}.png"
    figure.savefig(path, dpi=90)
    with Image.open(path) as picture:
        picture.convert("RGB").save(path, optimize=True)


def shrinking(x: ops.Array, kernel: ops.Array) -> Row:
    return {
        "input": x,
        "conv, strides=2": ops.conv(x, kernel, strides=2, padding="same", groups=x.shape[-1]),
        "max_pool": ops.max_pool(x),
        "average_pool": ops.average_pool(x),
    }


def channels(x: ops.Array) -> Row:
    edges = np.swapaxes(for_each_colour(SOBEL / 4), 2, 3)
    grey = np.full((3, 3), 1 / 3)
    return {
        "input": x,
        "depthwise_conv: Sobel": ops.depthwise_conv(x, edges, [0.5] * 3, padding="same"),
        "pointwise_conv: mean": ops.pointwise_conv(x, grey),
        "separable_conv: both": ops.separable_conv(x, edges, grey, [0.5] * 3, padding="same"),
    }


def dilation() -> tuple[Row, Row]:
    dot = np.pad(np.ones((1, 1, 1, 1), np.float32), [(0, 0), (4, 4), (4, 4), (0, 0)])
    x, box = photograph(48), for_each_colour(np.full((3, 3), 1 / 9))
    dots, cats = {"input": dot}, {"input": x}
    for rate in (1, 2, 4):
        dots[f"dilation={rate}"] = ops.conv(dot, ONES, dilation=rate, padding="same")
        cats[f"dilation={rate}"] = ops.conv(x, box, dilation=rate, padding="same", groups=3)
    return dots, cats


def unpooling(x: ops.Array) -> Row:
    pooled, switches = ops.max_pool_with_switches(x)
    return {
        "max_pool": pooled,
        "nearest_unpool": ops.nearest_unpool(pooled),
        "bed_of_nails_unpool": ops.bed_of_nails_unpool(pooled),
        "max_unpool": ops.max_unpool(pooled, switches),
    }


def upsampling(x: ops.Array, size: int) -> Row:
    methods = ("nearest", "bilinear", "bicubic")
    return {"input": x} | {name: ops.upsample(x, size, interpolation=name) for name in methods}


def checkerboard(x: ops.Array, scaled: bool) -> Row:
    row = {"input": x}
    for size in (2, 3, 4):
        weight = 1 / ((size + 1) // 2) ** 2 if scaled else 1
        kernel = np.full((size, size, 1, x.shape[-1]), weight)
        row[f"{size}×{size} kernel, strides=2"] = ops.conv_transpose(
            x, kernel, strides=2, padding="same", groups=x.shape[-1]
        )
    return row


def shuffling() -> Row:
    deep = ops.pixel_unshuffle(MATRIX)
    parts = {f"channel {c}": deep[..., c : c + 1] for c in range(4)}
    return parts | {"pixel_shuffle": ops.pixel_shuffle(deep)}


def undoing(x: ops.Array, kernel: ops.Array) -> Row:
    groups = x.shape[-1]
    y = ops.conv(x, kernel, padding="same", groups=groups)
    found = ops.deconvolve(y, kernel, x.shape, padding="same", groups=groups)
    print(found, f"off by {np.abs(found.x - x).max():.1e}")
    return {
        "input": x,
        "conv": y,
        "conv_transpose of that": ops.conv_transpose(y, kernel, padding="same", groups=groups),
        "deconvolve of that": found.x.round(4) + 0,
    }


def main() -> None:
    small = photograph(48)
    save("down", shrinking(MATRIX, ONES), shrinking(small, for_each_colour(np.full((3, 3), 1 / 9))))
    save("channels", channels(photograph(96)))
    save("dilation", *dilation())
    save("upsample", upsampling(ops.max_pool(MATRIX), 2), upsampling(photograph(24), 4))
    save("unpooling", unpooling(MATRIX), unpooling(small))
    save(
        "checkerboard",
        checkerboard(np.ones_like(MATRIX), False),
        checkerboard(photograph(24), True),
    )
    save("shuffle", shuffling())
    line = np.exp(-np.abs(np.arange(-8, 9)) / 2)
    blur = for_each_colour(np.outer(line, line) / line.sum() ** 2)
    save("deconvolution", undoing(MATRIX, ONES), undoing(photograph(128), blur))


if __name__ == "__main__":
    main()
