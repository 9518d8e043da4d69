"""Writes src/model/probe.inc: the picture that a model's first layers are tried on.

It is four of scikit-image's photographs in one JPEG, with the colours of a large set of them.
"""

import io
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from skimage import data

TILE = 64
# ImageNet's mean colour, and the variances along its principal axes, for pixels from 0 to 1.
MEAN = np.array([0.485, 0.456, 0.406])
VARIANCES = np.array([0.2175, 0.0188, 0.0045])
AXES = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.814], [-0.5836, -0.6948, 0.4203]])


def mosaic() -> Image.Image:
    photographs = [data.astronaut(), data.chelsea(), data.rocket(), data.coffee()]
    tiles = [np.asarray(ImageOps.fit(Image.fromarray(p), (TILE, TILE))) for p in photographs]
    pixels = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])]).reshape(-1, 3) / 255
    # Three of the four are reddish, which would favour one channel order. Clipping undoes a little
    # of each correction.
    for _ in range(5):
        variances, axes = np.linalg.eigh(np.cov(pixels.T))
        white = (pixels - pixels.mean(0)) @ (axes / np.sqrt(variances)) @ axes.T
        pixels = np.clip(white @ (AXES * np.sqrt(VARIANCES)) @ AXES.T + MEAN, 0, 1)
    return Image.fromarray(np.uint8(np.round(pixels * 255)).reshape(2 * TILE, 2 * TILE, 3))


if __name__ == "__main__":
    jpeg = io.BytesIO()
    mosaic().save(jpeg, "JPEG", quality=85, optimize=True)
    numbers = textwrap.fill(" ".join(f"{byte}," for byte in jpeg.getvalue()), 100)
    target = Path(__file__).parents[1] / "src/model/probe.inc"
    target.write_text(f"// Written by scripts/make_probe.py. See THIRD_PARTY.md.\n{numbers}\n")
