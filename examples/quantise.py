"""Quantises outlines.keras to 8 bits for the guide, with TensorFlow Lite's converter.

    python examples/quantise.py

It writes two files in the current folder. good.tflite is calibrated on the two photographs in this
folder, and poor.tflite on dim copies of them.
"""

import contextlib
import io
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

EXAMPLES = Path(__file__).parent
SIDE = 224


def quantise(model: keras.Model, calibration: np.ndarray, path: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([picture[None]] for picture in calibration)
    with contextlib.redirect_stdout(io.StringIO()):
        path.write_bytes(converter.convert())


if __name__ == "__main__":
    model = keras.saving.load_model(EXAMPLES / "outlines.keras")
    photographs = [Image.open(EXAMPLES / name) for name in ("cat.jpg", "coffee.jpg")]
    pictures = np.float32([photograph.resize((SIDE, SIDE)) for photograph in photographs]) / 255
    picture = keras.Input((SIDE, SIDE, 3), batch_size=1)
    fixed = keras.Model(picture, model(picture))
    quantise(fixed, pictures, Path("good.tflite"))
    quantise(fixed, pictures / 3, Path("poor.tflite"))
