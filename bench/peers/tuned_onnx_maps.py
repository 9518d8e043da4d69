"""Feature maps as quickly as a script can: ONNX Runtime, whole-array NumPy, and palette PNGs.

usage: tuned_onnx_maps.py MODEL IMAGE FOLDER, for a model that lists every layer as an output
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2
# For a single run, optimising the graph costs more than it saves.
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
options.add_session_config_entry("session.force_spinning_stop", "1")
session = onnxruntime.InferenceSession(sys.argv[1], options)
folder = Path(sys.argv[3])
folder.mkdir(exist_ok=True)
(source,) = session.get_inputs()
picture = Image.open(sys.argv[2]).convert("RGB").resize(source.shape[:1:-1], Image.BILINEAR)
x = np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 255
PALETTE = bytes(part for level in range(256) for part in (level, level, 255 - level))


def draw(index: int, maps: Any) -> None:
    if maps.ndim != 4:
        return
    _, channels, height, width = maps.shape
    values = maps.reshape(channels, -1)
    values -= values.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.einsum("ij,ij->i", values, values) / (height * width))
    values *= 64 / np.maximum(deviation, 1e-12)[:, None]
    values += 128
    levels = np.clip(values, 0, 255, out=values).astype(np.uint8).reshape(channels, height, width)
    sheet = Image.fromarray(levels.transpose(1, 0, 2).reshape(height, -1))
    sheet.putpalette(PALETTE)
    sheet.save(folder / f"{index}.png", compress_level=1)


outputs = session.run(None, {source.name: x})
with ThreadPoolExecutor(2) as pool:
    list(pool.map(draw, range(len(outputs)), outputs))
