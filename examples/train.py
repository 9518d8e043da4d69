"""Trains outlines.keras, a small U-Net that draws the outlines in a photograph, even a noisy one.

    python examples/train.py [OUTPUT.keras]

It takes about eight minutes of one core. README.md in this folder credits the photographs.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage import color, data, feature, transform

Image = NDArray[np.float32]

# The two photographs in this folder are left out, so that they can test the model.
PHOTOGRAPHS = ("astronaut", "rocket", "immunohistochemistry", "camera", "coins", "brick", "gravel")
VARIANTS = 10
CROP = 48
BATCH = 16
STEPS = 1800
MOST_NOISE = 0.15


def outlines(photograph: Image) -> NDArray[np.bool_]:
    """What the model learns to draw: Canny's edges in lightness or in either axis of colour."""
    planes = np.moveaxis(color.rgb2lab(photograph) / 100, -1, 0)
    edges = [feature.canny(plane, 2, 0.08, 0.16, mode="nearest") for plane in planes]
    return np.asarray(np.any(edges, axis=0))


def noisy(photograph: Image, deviation: float, random: np.random.Generator) -> Image:
    noise = random.standard_normal(photograph.shape, dtype=np.float32)
    return np.asarray(np.clip(photograph + deviation * noise, 0, 1), dtype=np.float32)


def variant(name: str, random: np.random.Generator) -> Image:
    """One of the photographs at a random size, in random colours."""
    pixels = getattr(data, name)() / 255
    if pixels.ndim == 2:
        pixels = color.gray2rgb(pixels)
    pixels = transform.rescale(pixels, random.uniform(0.4, 1), channel_axis=-1)
    pixels = pixels[..., random.permutation(3)] ** random.uniform(0.7, 1.4, 3)
    return np.asarray(pixels, dtype=np.float32)


def batches(random: np.random.Generator) -> Iterator[tuple[Image, Image]]:
    """Noisy crops, each with the outlines of its clean original."""
    photographs = [variant(name, random) for name in PHOTOGRAPHS for _ in range(VARIANTS)]
    labelled = [np.dstack([photograph, outlines(photograph)]) for photograph in photographs]
    while True:
        crops = []
        for index in random.integers(len(labelled), size=BATCH):
            top, left = random.integers(np.subtract(labelled[index].shape[:2], CROP))
            crop = labelled[index][top : top + CROP, left : left + CROP]
            crop = np.rot90(crop, int(random.integers(4))).copy()
            crop[..., :3] = noisy(crop[..., :3], MOST_NOISE * random.random() ** 2, random)
            crops.append(crop)
        batch = np.stack(crops)
        yield batch[..., :3], batch[..., 3:]


def build(keras: Any) -> Any:
    layers = keras.layers

    def block(x: Any, name: str, convolution: Any, *sizes: int, **options: int) -> Any:
        x = convolution(*sizes, padding="same", use_bias=False, name=f"{name}_conv", **options)(x)
        x = layers.BatchNormalization(momentum=0.95, name=f"{name}_norm")(x)
        return layers.ReLU(name=name)(x)

    photograph = keras.Input((None, None, 3), name="photograph")
    stem = block(photograph, "stem", layers.Conv2D, 16, 5)
    down1 = block(layers.MaxPooling2D(name="pool")(stem), "down1", layers.Conv2D, 24, 3)
    down2 = block(down1, "down2", layers.Conv2D, 32, 3, strides=2)
    middle = block(down2, "middle", layers.SeparableConv2D, 32, 3, dilation_rate=2)
    up1 = block(middle, "up1", layers.Conv2DTranspose, 24, 4, strides=2)
    merge1 = block(layers.Add(name="skip1")([up1, down1]), "merge1", layers.Conv2D, 16, 3)
    up2 = layers.UpSampling2D(interpolation="bilinear", name="up2")(merge1)
    merge2 = block(layers.Concatenate(name="skip2")([up2, stem]), "merge2", layers.Conv2D, 12, 3)
    output = layers.Conv2D(1, 3, padding="same", activation="sigmoid", name="outlines")(merge2)
    return keras.Model(photograph, output, name="outline_net")


def main(path: Path) -> None:
    import keras

    keras.utils.set_random_seed(0)
    model = build(keras)

    def loss(wanted: Any, drawn: Any) -> Any:
        # Outlines are rare, so missing one costs more than drawing one too many.
        return keras.ops.binary_crossentropy(wanted, drawn) * (1 + 2 * wanted)

    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(1e-2, STEPS)), loss)
    model.fit(batches(np.random.default_rng(0)), epochs=10, steps_per_epoch=STEPS // 10, verbose=2)

    # A fresh copy has no optimiser state and no Python loss to save.
    trained = build(keras)
    trained.set_weights(model.get_weights())
    trained.save(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("outlines.keras"))
