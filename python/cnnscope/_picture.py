"""Pictures that are already in memory."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core import UsageError

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION = 0x0112


class Picture:
    """Pixels to be resized and scaled as a picture file's are, where a float array is fed as it is.

    `pixels` is a Pillow image, or an array of (height, width) or (height, width, channels): grey,
    grey and alpha, RGB or RGBA. Their scale is the smallest that holds them: 0 to 1 for floats, or
    8 to 16 bits. The option `window` sets another.
    """

    def __init__(self, pixels: ArrayLike | Image) -> None:
        array = _pillow_pixels(pixels) if is_pillow_image(pixels) else np.asarray(pixels)
        turned = is_pillow_image(pixels) and pixels.getexif().get(_ORIENTATION) in range(2, 9)
        self._changes = ["turned upright"] if turned else []
        if array.ndim == 2:
            array = array[..., np.newaxis]
        if array.ndim != 3 or not 1 <= array.shape[2] <= 4:
            raise UsageError(
                f"an array of shape {array.shape} is not a picture. Give (height, width) or "
                "(height, width, 1 to 4 channels), and a list of pictures for a batch"
            )
        if array.dtype.kind not in "iuf":
            raise UsageError(f"a picture holds numbers, not {array.dtype}")
        kept = array.dtype.type in (np.uint8, np.uint16)
        self._pixels = np.ascontiguousarray(array, array.dtype.type if kept else np.float32)

    @property
    def pixels(self) -> NDArray[Any]:
        """(height, width, channels) of uint8, uint16 or float32."""
        return self._pixels

    def __repr__(self) -> str:
        return f"<cnnscope.Picture {self._pixels.shape} {self._pixels.dtype}>"


def is_pillow_image(value: object) -> TypeGuard[Image]:
    # Whoever holds an image has imported Pillow, and nobody else needs it.
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def _pillow_pixels(image: Image) -> NDArray[Any]:
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(image) or image
    if upright.mode.startswith(("I", "F")):
        return np.asarray(upright)
    alpha = upright.mode.endswith(("A", "a")) and upright.mode != "LAB"
    alpha = alpha or upright.mode == "P" or "transparency" in upright.info
    colours = "L" if upright.mode in ("1", "L", "LA", "La") else "RGB"
    return np.asarray(upright.convert(colours + "A" * alpha))
