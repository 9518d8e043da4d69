#!/usr/bin/env python3
"""Draws docs/images/explain-*. Run it from the repository's root, after `make python`.

usage: .venv/bin/python docs/figures/draw_explain.py RESNET18.pt2

docs/guide.md has the command that makes that file.
"""

import io
import sys

import cnnscope
from PIL import Image

Result = cnnscope.Explanation | cnnscope.Comparison | cnnscope.Filters | cnnscope.Inversion

model = cnnscope.load(sys.argv[1])
CAT = "examples/cat.jpg"
METHODS = ["gradcam", "scorecam", "occlusion", "rise"]


def save(name: str, *results: Result) -> None:
    """One figure above another."""
    parts = [Image.open(io.BytesIO(result.png())).convert("RGB") for result in results]
    size = max(part.width for part in parts), sum(part.height for part in parts)
    page, top = Image.new("RGB", size, "white"), 0
    for part in parts:
        page.paste(part, (0, top))
        top += part.height
    page.save(f"docs/images/explain-{name}", quality=82, optimize=True)


save("methods.jpg", model.explain(CAT, METHODS))
depths = {"act1": 4, "layer1": 4, "layer3": 3}
save(
    "deconvnet.jpg",
    *(model.explain(CAT, "deconvnet", layer=name, count=n) for name, n in depths.items()),
)
save("guided.jpg", model.explain(CAT, "guided", layer="layer3", count=3))
save("field.jpg", model.explain(CAT, "field", layer="layer2"))
save("maximize.jpg", model.explain(CAT, "maximize", layer="layer3"))
save("filters.png", model.filters())
save("invert.jpg", model.invert(CAT, ["conv1", "maxpool", "layer2", "layer3", "layer4"]))
