"""Feature maps as tutorials make them: Keras, a loop over channels, and Matplotlib.

usage: usual_keras_maps.py MODEL IMAGE FOLDER
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from matplotlib.image import imsave

model = keras.saving.load_model(sys.argv[1], compile=False)
folder = Path(sys.argv[3])
folder.mkdir(exist_ok=True)
pixels = keras.utils.img_to_array(keras.utils.load_img(sys.argv[2]))
x = tf.image.resize(pixels, model.inputs[0].shape[1:3])[None] / 255
layers = [layer for layer in model.layers if len(layer.output.shape) == 4]
outputs = keras.Model(model.inputs, [layer.output for layer in layers]).predict([x], verbose=0)

for layer, maps in zip(layers, outputs, strict=True):
    _, height, width, channels = maps.shape
    strip = np.zeros((height, width * channels), np.uint8)
    for channel in range(channels):
        values = maps[0, :, :, channel]
        levels = (values - values.mean()) / (values.std() or 1) * 64 + 128
        strip[:, channel * width : (channel + 1) * width] = np.clip(levels, 0, 255)
    imsave(folder / f"{layer.name}.png", strip, cmap="viridis", vmin=0, vmax=255)
