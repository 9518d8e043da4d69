"""Small ONNX networks of each kind, with random weights."""

import numpy as np
from onnx_support import model_of, node, noise


class Builder:
    """Each call adds a node and returns the name of its value."""

    def __init__(self, seed=0):
        self.nodes, self.stored, self.seed = [], {}, seed

    def constant(self, values):
        name = f"k{len(self.stored)}"
        self.stored[name] = values
        return name

    def weight(self, *shape, scale=None):
        scale = scale or np.prod(shape[1:]) ** -0.5
        return self.constant(noise(shape, self.seed + len(self.stored)) * np.float32(scale))

    def op(self, operator, *inputs, name=None, outputs=1, **attributes):
        names = [name or f"{operator.lower()}{len(self.nodes)}_{i}" for i in range(outputs)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(node(operator, " ".join(inputs), " ".join(names), **attributes))
        return names[0] if outputs == 1 else names

    def conv(self, x, inputs, outputs, size=3, stride=1, pad=None, name=None, **attributes):
        pad = size // 2 if pad is None else pad
        kernel = self.weight(outputs, inputs // attributes.get("group", 1), size, size)
        bias = self.weight(outputs, scale=0.1)
        window = {"strides": [stride] * 2, "pads": [pad] * 4} | attributes
        return self.op("Conv", x, kernel, bias, name=name, **window)

    def dense(self, x, inputs, outputs, name=None):
        return self.op("MatMul", x, self.weight(inputs, outputs, scale=inputs**-0.5), name=name)

    def cut(self, x, start, end, axis):
        return self.op("Slice", x, [start], [end], [axis])

    def model(self, shape, *outputs):
        return model_of(self.nodes, shape, 17, outputs or None, **self.stored)


def residual_classifier(seed=0, size=(20, 24), classes=5):
    """Has a node of each kind that a change can pass through in part."""
    b = Builder(seed)
    x = b.op("Relu", b.conv("x", 3, 8, stride=2 if seed % 2 else 1, pad=seed % 3))
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 1], pads=[1, 1, 0, 0], ceil_mode=1)
    x = b.op("Add", x, b.conv(b.op("Tanh", b.conv(x, 8, 8, group=8)), 8, 8, 1))
    halves = [
        b.cut(x, 0, 4, 1),
        b.op("AveragePool", b.cut(x, 4, 8, 1), kernel_shape=[3, 3], pads=[1] * 4),
    ]
    x = b.op("Pad", b.op("Concat", *halves, axis=1), [0, 0, 1, 0, 0, 0, 0, 2], np.float32(0.5))
    x = b.op("Resize", x, "_", [1.0, 1.0, 2.0, 1.0], mode="linear")
    x = b.op("Relu", b.conv(x, 8, 12, stride=2, dilations=[1, 2]), name="maps")
    x = b.op("Flatten", b.op("GlobalAveragePool", x))
    b.dense(b.op("Tanh", b.dense(x, 12, 16)), 16, classes, name="logits")
    return b.model([1, 3, *size])


def attention_block(b, x, width, tag):
    """Two heads, on (windows, tokens, width)."""
    normed = b.op("LayerNormalization", x, b.weight(width, scale=1), name=f"norm{tag}")
    q, k, v = (
        b.op("Transpose", b.op("Reshape", b.dense(normed, width, width), [0, 0, 2, -1]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    weights = b.op("Softmax", b.op("MatMul", q, k), name=f"attention{tag}")
    mixed = b.op("Transpose", b.op("MatMul", weights, v), perm=[0, 2, 1, 3])
    return b.op("Add", x, b.op("Reshape", mixed, [0, 0, -1]), name=f"block{tag}")


def transformer(extra=1, classes=4):
    """A ViT on 3 by 5 patches, with `extra` tokens before them. Without classes, an encoder."""
    b = Builder()
    x = b.op("Reshape", b.conv("x", 3, 40, 4, 4, 0), [1, 40, 15])
    x = b.op("Concat", b.weight(1, extra, 40), b.op("Transpose", x, perm=[0, 2, 1]), axis=1)
    for tag in range(2):
        x = attention_block(b, x, 40, tag)
    x = b.op("LayerNormalization", x, b.weight(40, scale=1), name="tokens")
    if classes:
        b.dense(b.op("Gather", x, np.int64(0), axis=1), 40, classes, name="logits")
    return b.model([1, 3, 12, 20])


def shifted_windows():
    """A Swin block on 4 by 6 patches, in windows of 2 by 2 that are shifted by one."""
    b = Builder()
    x = b.op("Transpose", b.conv("x", 3, 8, 2, 2, 0, name="patches"), perm=[0, 2, 3, 1])
    for axis in (1, 2):
        x = b.op("Concat", b.cut(x, 1, 99, axis), b.cut(x, 0, 1, axis), axis=axis)
    x = b.op("Transpose", b.op("Reshape", x, [1, 2, 2, 3, 2, 8]), perm=[0, 1, 3, 2, 4, 5])
    x = attention_block(b, b.op("Reshape", x, [6, 4, 8], name="windows"), 8, "")
    x = b.op("ReduceMean", b.op("Reshape", b.op("Tanh", x), [1, 24, 8]), axes=[1], keepdims=0)
    b.dense(x, 8, 3, name="logits")
    return b.model([1, 3, 8, 12])


def segmenter(classes=4):
    b = Builder()
    x = b.op("Relu", b.conv("x", 3, 8, stride=2), name="features")
    x = b.op(
        "Resize", b.conv(x, 8, classes), "_", [1.0, 1.0, 2.0, 2.0], mode="linear", name="logits"
    )
    b.op("Softmax", x, axis=1)
    return b.model([1, 3, 16, 24])


SIDE, STRIDES = 64, (8, 16)
ANCHORS = np.array(
    [(x, y, s) for s in STRIDES for y in range(SIDE // s) for x in range(SIDE // s)], "f"
)


def detector(family):
    """Finds a bright square of 16 pixels on black, as class 1 of 3, with a box of that size.

    The level of stride 16 scores the square's cell by its brightness, and the other finds nothing.
    """
    b = Builder()

    def levels(*rows):
        """(1, channels, anchors), where each channel is gain * brightness + bias."""
        gains, biases = np.float32(rows).T
        parts = []
        for stride in STRIDES:
            kernel = (gains * (stride == 16)).reshape(-1, 1, 1, 1)
            x = b.op("Conv", brightness[stride], kernel, biases)
            parts.append(b.op("Reshape", x, [1, len(rows), -1]))
        return b.op("Concat", *parts, axis=2)

    def turned(x, name=None):
        return b.op("Transpose", x, perm=[0, 2, 1], name=name)

    top = 255 if family == "yolox" else 1
    brightness = {}
    for stride in STRIDES:
        x = b.op("AveragePool", "x", kernel_shape=[stride] * 2, strides=[stride] * 2)
        brightness[stride] = b.op("Relu", b.op("Conv", x, np.full((1, 3, 1, 1), 1 / 3 / top, "f")))
    off, on = (0, -9), (12, -9)
    cells, strides = ANCHORS[:, :2].T[None], ANCHORS[:, 2]
    centres = b.op("Mul", b.op("Add", levels((0, 0.5), (0, 0.5)), cells.copy()), strides.copy())
    sizes = b.op("Mul", levels((0, 1), (0, 1)), strides.copy())
    half = b.op("Mul", sizes, 0.5)
    corners = b.op("Concat", b.op("Sub", centres, half), b.op("Add", centres, half), axis=1)
    scores = b.op("Sigmoid", levels(off, on, off))
    certain = b.op("Sigmoid", levels((0, -9), (0, 20), (0, -9)))
    objectness = b.op("Sigmoid", levels(on))
    outputs = []
    if family == "yolov8":
        b.op("Concat", centres, sizes, scores, axis=1)
    elif family == "yolov8_unit":
        b.op("Concat", b.op("Div", b.op("Concat", centres, sizes, axis=1), 64.0), scores, axis=1)
    elif family == "yolov5":
        turned(b.op("Concat", centres, sizes, objectness, certain, axis=1))
    elif family == "yolox":
        raw = b.op(
            "Concat", levels((0, 0.5), (0, 0.5), (0, 0), (0, 0)), objectness, certain, axis=1
        )
        turned(raw)
    elif family == "ssd":
        chosen = b.op("Softmax", turned(levels((0, 0), on, off)), axis=2)
        outputs = [chosen, turned(b.op("Div", corners, 64.0))]
    elif family == "suppression":
        y_first = b.op("Gather", corners, [1, 0, 3, 2], axis=1)
        b.op("NonMaxSuppression", turned(y_first), scores, [10], [0.5])
    elif family in ("end_to_end", "rt_detr"):
        best, places = b.op("TopK", b.op("Flatten", turned(scores)), [200], outputs=2)
        rows = b.op("Unsqueeze", b.op("Div", places, np.int64(3)), [2])
        boxes = b.op("GatherElements", turned(corners), b.op("Tile", rows, [1, 1, 4]), axis=1)
        labels = b.op("Mod", places, np.int64(3))
        outputs = [labels, boxes, best]
        if family == "end_to_end":
            columns = [b.op("Unsqueeze", x, [2]) for x in (best, b.op("Cast", labels, to=1))]
            outputs = [b.op("Concat", boxes, *columns, axis=2)]
    else:
        outputs = [turned(scores), turned(levels(*[(0, 1)] * 4))]
    return b.model([1, 3, SIDE, SIDE], *outputs)
