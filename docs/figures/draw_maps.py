"""Draws docs/images/maps-sheet.jpg. Run it from the repository's root, after `make python`."""

import io

import cnnscope
from PIL import Image

layers = cnnscope.load("examples/outlines.keras").run("examples/cat.jpg")
sheet = layers.sheet("down1", channels=range(8), columns=4)
picture = Image.open(io.BytesIO(sheet.png())).convert("RGB")
picture.save("docs/images/maps-sheet.jpg", quality=75, optimize=True)
