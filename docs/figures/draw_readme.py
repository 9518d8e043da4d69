"""Draws docs/images/readme.jpg. cnnscope computes the heat maps, and Matplotlib lays them out.

usage: .venv/bin/python docs/figures/draw_readme.py RESNET18.pt2 DETR.pt2 VIT.pt2

Run it from the repository's root. docs/guide.md has the commands that make those files.
"""

import sys

import cnnscope
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

CAT, COFFEE = "examples/cat.jpg", "examples/coffee.jpg"
MARK = "#5ee7ff"
EYE, PATCHES = (5, 5), 14


def draw(axes: Axes, path: str, why: cnnscope.Explanation, title: str, caption: str) -> None:
    picture, heat = np.asarray(Image.open(path)) / 255, np.asarray(why.heat)
    dimmed = 0.42 * (picture + picture.mean(axis=-1, keepdims=True))
    opacity = 0.7 * np.sqrt(heat)[..., None]
    axes.imshow(dimmed * (1 - opacity) + colormaps["inferno"](heat)[..., :3] * opacity)
    axes.set_title(title, loc="left", weight="bold", size=15)
    axes.text(0, -0.03, caption, va="top", size=13, color="0.25", transform=axes.transAxes)
    axes.set_axis_off()


def outline(axes: Axes, x0: float, y0: float, x1: float, y1: float) -> None:
    axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=MARK, linewidth=2))


resnet, detr, vit = map(cnnscope.load, sys.argv[1:])
figure = Figure((13.5, 3.7), layout="constrained")
left, middle, right = figure.subplots(1, 3)

why = resnet.explain(COFFEE, class_index="espresso", fit="stretch")
draw(left, COFFEE, why, "A classifier", "Why does ResNet-18 say espresso?")

why = detr.explain(COFFEE, class_index="spoon")
draw(middle, COFFEE, why, "A detector", "Why does DETR find a spoon here?")
assert why.box
outline(middle, *why.box)

why = vit.explain(CAT, "attention", layer="vit.layers.4.attention", at=EYE)
draw(right, CAT, why, "A transformer", "What does this patch of ViT attend to?")
patch = np.divide(Image.open(CAT).size, PATCHES)
outline(right, *patch * EYE[::-1], *patch * np.add(EYE[::-1], 1))

figure.savefig("docs/images/readme.jpg", dpi=100, pil_kwargs={"quality": 85, "optimize": True})
