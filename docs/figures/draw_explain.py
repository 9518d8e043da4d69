#!/usr/bin/env python3
"""Draws docs/images/explain-*. Run it from the repository's root, after `make python`.

usage: .venv/bin/python docs/figures/draw_explain.py RESNET18.onnx

`tests/python/torch_exports.py FOLDER resnet18.a1_in1k.torchscript` makes that file.
"""

import io
import sys
from typing import Any

import cnnscope
from PIL import Image

Result = cnnscope.Explanation | cnnscope.Comparison | cnnscope.Filters | cnnscope.Inversion

model = cnnscope.load(sys.argv[1])
CAT = "examples/cat.jpg"
METHODS = ["gradcam", "scorecam", "occlusion", "rise"]
STAGES = [f"/layer{i}/layer{i}.1/act2/Relu_output_0" for i in (1, 2, 3, 4)]


def save(name: str, *results: Result) -> None:
    """One figure above another."""
    parts = [Image.open(io.BytesIO(result.png())).convert("RGB") for result in results]
    size = max(part.width for part in parts), sum(part.height for part in parts)
    page, top = Image.new("RGB", size, "white"), 0
    for part in parts:
        page.paste(part, (0, top))
        top += part.height
    page.save(f"docs/images/explain-{name}", quality=82, optimize=True)


def explain(method: str, picture: str = CAT, **options: Any) -> cnnscope.Explanation:
    why: cnnscope.Explanation = model.explain(picture, method, preprocess="torch", **options)
    return why


save("gradcam.jpg", explain("gradcam", "examples/coffee.jpg"))
save("methods.jpg", model.explain(CAT, METHODS, preprocess="torch", score=True))
save("channels.jpg", explain("channels", count=7))
depths = {"/act1/Relu_output_0": 4, STAGES[0]: 4, STAGES[2]: 3}
save("deconvnet.jpg", *(explain("deconvnet", layer=name, count=n) for name, n in depths.items()))
save("guided.jpg", explain("guided", layer=STAGES[2], count=3))
save("field.jpg", explain("field", layer=STAGES[1]))
save("maximize.jpg", explain("maximize", layer=STAGES[2]))
save("filters.png", model.filters())
layers = ["/conv1/Conv_output_0", "/maxpool/MaxPool_output_0", *STAGES[1:]]
save("invert.jpg", model.invert(CAT, layers, preprocess="torch"))
