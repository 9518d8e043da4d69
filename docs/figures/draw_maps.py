"""Draws docs/images/maps-sheet.jpg. Run it from the repository's root, after `make python`."""

import io

import cnnscope
from PIL import Image

sheet = cnnscope.load("examples/outlines.keras").run("examples/cat.jpg").sheet("down1")
picture = Image.open(io.BytesIO(sheet.png())).convert("RGB")
picture.save("docs/images/maps-sheet.jpg", quality=75, optimize=True)
