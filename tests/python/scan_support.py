"""A small data set and network for scans, and what NumPy makes of them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from PIL import Image
from support import assert_close, run_program
from viewer_support import save_model

HEIGHT, WIDTH = 36, 44
CLASSES = ["cats", "horses", "humans"]
ACTIVATIONS = ["relu1", "relu2", "relu3"]
node = helper.make_node


def random_weights(seed=0):
    random = np.random.default_rng(seed)
    shapes = {"k1": (7, 3, 3, 3), "k2": (20, 7, 3, 3), "dense": (20, 5)}
    weights = {name: random.normal(0, 0.4, shape) for name, shape in shapes.items()}
    for name in ("k1", "k2"):
        weights[name] -= weights[name].mean(axis=(1, 2, 3), keepdims=True)
    return weights | {"b1": np.zeros(7), "lift": np.full(5, 4.0)}


def save_network(path, weights=None, shape=(1, 3, HEIGHT, WIDTH)):
    nodes = [
        node("Conv", ["x", "k1", "b1"], ["conv1"], pads=[1] * 4),
        node("Relu", ["conv1"], ["relu1"]),
        node("MaxPool", ["relu1"], ["pool"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["pool", "k2"], ["conv2"], pads=[1, 0, 1, 1], strides=[2, 1]),
        node("Relu", ["conv2"], ["relu2"]),
        node("GlobalAveragePool", ["relu2"], ["pooled"]),
        node("Flatten", ["pooled"], ["flat"]),
        node("Gemm", ["flat", "dense", "lift"], ["scores"]),
        node("Relu", ["scores"], ["relu3"]),
    ]
    return save_model(path, nodes, weights or random_weights(), list(shape))


def save_pictures(folder, each=10, size=(HEIGHT, WIDTH), seed=0):
    """Noise with a tint for each class. One picture is there twice, which makes ties."""
    random = np.random.default_rng(seed)
    for tint, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            pixels = random.uniform(0, 255, (*size, 3)) * random.uniform(0.3, 1, 3)
            pixels[..., tint] *= 0.4
            Image.fromarray(np.uint8(pixels)).save(folder / name / f"{number:02}.png")
    (folder / "humans/twin.png").write_bytes((folder / "cats/00.png").read_bytes())
    return folder


def pictures_in(folder):
    return sorted(folder.rglob("*.png"), key=str)


def reference_values(model_path, pictures):
    """Each layer on every picture, as (pictures, channels, spatial...) from ONNX Runtime."""
    model = onnx.load(model_path)
    names = [each.output[0] for each in model.graph.node]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    runs = [
        session.run(names, {"x": np.float32(Image.open(path)).transpose(2, 0, 1)[None] / 255})
        for path in pictures
    ]
    return {name: np.concatenate([run[i] for run in runs]) for i, name in enumerate(names)}


def assert_matches_numpy(scan, values, pictures, top=9):
    assert [path for path in scan.pictures if path not in scan.unreadable] == pictures
    labels = np.array([path.parent.name for path in pictures])
    for name, layer in scan.items():
        flat = np.float64(values[name]).reshape(*values[name].shape[:2], -1)
        assert_close(layer.mean, flat.mean(axis=(0, 2)), 1e-5, name)
        assert_close(layer.variance, flat.var(axis=(0, 2)), 1e-4, name)
        # A value within rounding of zero may fall on either side of a rectifier.
        np.testing.assert_allclose(layer.sparsity, (flat == 0).mean(axis=(0, 2)), atol=2e-4)
        assert layer.fires.tolist() == (flat.max(axis=(0, 2)) > 0).tolist()

        means = np.stack([flat[labels == label].mean(axis=(0, 2)) for label in CLASSES], axis=1)
        assert_close(layer.class_means, means, 1e-5, name)
        lifted = np.sort(means, axis=1) - np.minimum(flat.min(axis=(0, 2)), 0)[:, None]
        best, rest = lifted[:, -1], lifted[:, :-1].mean(axis=1)
        selectivity = (best - rest) / np.maximum(best + rest, 1e-30)
        np.testing.assert_allclose(layer.selectivity, selectivity, atol=1e-3)

        peaks = flat.max(axis=2).T
        winners = np.argsort(-peaks, axis=1, kind="stable")[:, :top]
        got = [[scan.pictures[number] for number in row] for row in layer.top_pictures]
        assert got == [[pictures[number] for number in row] for row in winners], name
        assert_close(layer.top_values, np.take_along_axis(peaks, winners, 1), 1e-5, name)
        if layer.extents:
            places = np.take_along_axis(flat.argmax(axis=2).T, winners, 1)
            want = np.stack(np.unravel_index(places, values[name].shape[2:]), axis=-1)
            assert layer.top_positions.tolist() == want.tolist(), name


def run_scan(model, folder, output, *more, **options):
    return run_program(
        "scan", model, folder, "-o", output, "--preprocess", "unit", *more, **options
    )


def save_token_model(path):
    """A 12x16 picture becomes 3x4 tokens, and two classes. Its bytes must never change, as stored
    scans know it by them."""
    nodes = [
        node("Conv", ["x", "embed"], ["patches"], strides=[4, 4]),
        node("Constant", [], ["rows"], value_ints=[1, 5, 12]),
        node("Reshape", ["patches", "rows"], ["flat"]),
        node("Transpose", ["flat"], ["tokens"], perm=[0, 2, 1]),
        node("MatMul", ["tokens", "mix"], ["mixed"]),
        node("Relu", ["mixed"], ["relu"]),
        node("ReduceMean", ["relu"], ["pooled"], axes=[1], keepdims=0),
        node("MatMul", ["pooled", "head"], ["logits"]),
    ]
    shapes = {"embed": (5, 3, 4, 4), "mix": (5, 3), "head": (3, 2)}
    weights = {
        name: (np.arange(np.prod(shape)).reshape(shape) ** 2 % 13 - 5) / 16
        for name, shape in shapes.items()
    }
    return save_model(path, nodes, weights, [1, 3, 12, 16])


def save_token_pictures(folder, count):
    """As with the model, their bytes must never change."""
    for number in range(count):
        path = folder / "ab"[number % 2] / f"{number}.bmp"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = (np.arange(12 * 16 * 3) + 7) ** 2 * (2 * number + 3) % 251
        Image.fromarray(np.uint8(pixels).reshape(12, 16, 3)).save(path)
    return folder
