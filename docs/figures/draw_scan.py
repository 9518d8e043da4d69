#!/usr/bin/env python3
"""Draws docs/images/scan.jpg. Run it from the repository's root, after `make python`.

usage: .venv/bin/python docs/figures/draw_scan.py RESNET18.pt2

docs/guide.md has the command that makes that file.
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
LAYER = "layer2"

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
    scan = cnnscope.load(sys.argv[1]).scan(folder, layers=LAYER)
    sheet = scan.sheet(LAYER, np.argsort(-scan[LAYER].highest)[:4].tolist(), method="guided")
Image.open(io.BytesIO(sheet.png())).save("docs/images/scan.jpg", quality=82, optimize=True)
