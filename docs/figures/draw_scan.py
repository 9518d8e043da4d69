#!/usr/bin/env python3
"""Draws docs/images/scan.jpg. Run it from the repository's root, after `make python`.

usage: .venv/bin/python docs/figures/draw_scan.py RESNET18.onnx

`tests/python/torch_exports.py FOLDER resnet18.a1_in1k.torchscript` makes that file.
"""

import io
import sys
import tempfile
from pathlib import Path

import cnnscope
import numpy as np
import skimage.data
from PIL import Image

PHOTOS = ["astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "rocket", "text"]
LAYER = "/layer2/layer2.1/act2/Relu_output_0"

with tempfile.TemporaryDirectory() as folder:
    random = np.random.default_rng(0)
    for name in PHOTOS:
        photo = Image.fromarray(getattr(skimage.data, name)())
        Path(folder, name).mkdir()
        for number in range(16):
            side = min(photo.size) * random.uniform(0.3, 0.9)
            left, top = random.uniform(0, np.subtract(photo.size, side))
            crop = photo.resize((224, 224), box=(left, top, left + side, top + side))
            crop.save(Path(folder, name, f"{number}.png"))
    scan = cnnscope.load(sys.argv[1]).scan(folder, layers=LAYER, preprocess="torch")
    sheet = scan.sheet(LAYER, np.argsort(-scan[LAYER].highest)[:6].tolist())
Image.open(io.BytesIO(sheet.png())).save("docs/images/scan.jpg", quality=82, optimize=True)
