"""Quantises ONNX models with ONNX Runtime, spoils them, and runs them there."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization
from PIL import Image
from support import ROOT


def crops(folder, size, count):
    """Writes parts of two photographs, and returns each as a batch from 0 to 1."""
    random = np.random.default_rng(0)
    photographs = [Image.open(ROOT / "examples" / name) for name in ("cat.jpg", "coffee.jpg")]
    batches = []
    for i in range(count):
        whole = photographs[i % 2]
        side = int(min(whole.size) * random.uniform(0.4, 1))
        x, y = (int(random.integers(extent - side + 1)) for extent in whole.size)
        part = whole.crop((x, y, x + side, y + side)).resize((size, size))
        part.save(folder / f"{i:02}.png")
        batches.append(np.float32(part).transpose(2, 0, 1)[None] / 255)
    return batches


class Calibration:
    def __init__(self, path, batches):
        name = onnx.load(path).graph.input[0].name
        self.batches = iter([{name: batch} for batch in batches])

    def get_next(self):
        return next(self.batches, None)


def quantised(source, path, batches, form="QDQ", **options):
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        types = {"activation_type": quantization.QuantType.QUInt8} | options
        reader = Calibration(source, batches)
        quantization.quantize_static(source, path, reader, quantization.QuantFormat[form], **types)
    return path


def changed(source, path, **changes):
    """A copy in which each named initializer has been through its function."""
    model = onnx.load(source)
    for stored in model.graph.initializer:
        if change := changes.pop(stored.name, None):
            values = numpy_helper.to_array(stored)
            values = np.asarray(change(values)).astype(values.dtype)
            stored.CopyFrom(numpy_helper.from_array(values, stored.name))
    assert not changes
    onnx.save(model, path)
    return path


def coarsened(codes):
    """Eight bits as about two."""
    middle = np.median(codes)
    steps = np.round((codes - middle) / 85) * 85 + middle
    return np.clip(steps, np.iinfo(codes.dtype).min, np.iinfo(codes.dtype).max)


def outputs(path, batches):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: batch})[0] for batch in batches])


def effect(a, b):
    """The root mean square, over the inputs, of the error between two models' outputs."""
    a, b, apart = (np.linalg.norm(x.reshape(len(x), -1), axis=1) for x in (a, b, a - b))
    return np.sqrt(np.mean((apart / np.maximum(a, b)) ** 2))
