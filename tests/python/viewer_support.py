"""Small models for the viewer, a running `cnnscope view`, and a page to drive."""

import contextlib
import json
import subprocess
from urllib.parse import parse_qsl

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from support import PROGRAM

SIDE = 32
DEAD = 2
CLASSES = ["ant", "<b>bee</b>", "cat", "dog"]
HOSTILE = "</script><script>window.broken=1</script><img src=x onerror=window.broken=1>"
STEM, RELU, POOL = "stem", "stem_relu", "../x"
INNER, SUM, WIDE = "/block/conv", "/block/add", "wide"


def save_model(path, nodes, weights, shape, metadata=None):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(values), name) for name, values in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def save_classifier(path):
    """It has a dead channel, a block with a skip, down- and up-sampling, and awkward names."""
    random = np.random.default_rng(0)
    shapes = {"k0": (8, 3, 3, 3), "k1": (8, 8, 3, 3), "k2": (600, 8, 1, 1), "dense": (600, 4)}
    weights = {name: random.normal(0, 0.2, shape) for name, shape in shapes.items()}
    weights["bias"] = np.where(np.arange(8) == DEAD, -100, 0.3)
    weights["dense"] /= 8
    weights["scales"] = [1, 1, 2, 2]
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "k0", "bias"], [STEM], pads=[1] * 4),
        node("Relu", [STEM], [RELU]),
        node("MaxPool", [RELU], [POOL], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", [POOL, "k1"], [INNER], pads=[1] * 4),
        node("Relu", [INNER], ["/block/relu"]),
        node("Add", ["/block/relu", POOL], [SUM]),
        node("Resize", [SUM, "", "scales"], [HOSTILE]),
        node("Conv", [HOSTILE, "k2"], [WIDE], strides=[4, 4]),
        node("GlobalAveragePool", [WIDE], ["pooled"]),
        node("Flatten", ["pooled"], ["flat"]),
        node("MatMul", ["flat", "dense"], ["scores"]),
    ]
    return save_model(path, nodes, weights, [1, 3, SIDE, SIDE], {"labels": json.dumps(CLASSES)})


def dense_weights(path):
    return next(
        numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer if w.name == "dense"
    )


def save_picture(path, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (SIDE, SIDE, 3), dtype=np.uint8)
    pixels[: SIDE // 2, :, seed % 3] //= 8
    Image.fromarray(pixels).save(path)
    return path


def reference(model_path, picture, scale=1 / 255):
    """Every layer as ONNX Runtime computes it, without the batch axis."""
    model = onnx.load(model_path)
    names = [node.output[0] for node in model.graph.node]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
    fed = np.float32(np.asarray(Image.open(picture)).transpose(2, 0, 1)[None] * scale)
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(names, {"x": fed})
    return {name: layer[0] for name, layer in zip(names, values, strict=True)}


@contextlib.contextmanager
def serving(*arguments, **options):
    """Gives the address that `cnnscope view` prints."""
    command = [PROGRAM, "view", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            address = server.stdout.readline().strip()
            assert address, "the server did not start"
            yield address
        finally:
            server.terminate()


class Viewer:
    """The page, as a user handles it."""

    def __init__(self, page):
        self.page = page

    def open(self, address):
        self.page.goto(address)
        return self.settle()

    def settle(self):
        self.page.wait_for_selector("body[aria-busy=false]:not(.busy):not(:has([aria-busy=true]))")
        return self

    def open_layer(self, name):
        self.page.get_by_title(name, exact=True).first.click()
        self.page.wait_for_selector(".grid")
        return self.settle()

    def point(self, cell, y, x, side=SIDE, part=0, parts=1):
        """Where on the screen a position of a square map is, from the grid's own geometry."""
        grid = self.page.locator(".grid")
        columns = int(grid.get_attribute("data-columns"))
        row = grid.locator("canvas").nth(cell // columns).bounding_box()
        pitch = (row["width"] + 8) // columns
        width = (pitch - 8 - 2 * (parts - 1)) // parts
        left = row["x"] + cell % columns * pitch + part * (width + 2)
        return left + (x + 0.5) / side * width, row["y"] + (y + 0.5) / side * (row["height"] - 20)

    def hover(self, *where, exact=True, **options):
        """The value in the tooltip, and the place that it names."""
        self.page.mouse.move(0, 0)
        self.page.mouse.move(*self.point(*where, **options))
        tooltip = self.page.locator(".tooltip:visible", has_not_text="≈" if exact else None)
        value, place = tooltip.inner_text().split("\n")
        return float(value.removeprefix("≈").replace("−", "-")), place

    def click(self, *where, **options):
        self.page.mouse.click(*self.point(*where, **options))
        return self.settle()

    def on_picture(self, x, y, frame="aside .frame"):
        """Where on the screen a point of a picture is. `x` and `y` run from 0 to 1."""
        box = self.page.locator(frame).first.bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def address(self):
        """The settings that the address holds."""
        return dict(parse_qsl(self.page.evaluate("location.hash.slice(1)")))

    def outline(self):
        """The box on the picture, as (top, left, height, width) in the input's pixels."""
        style = self.page.locator(".outline:visible").evaluate(
            "({style}) => [style.top, style.left, style.height, style.width].map(parseFloat)"
        )
        return tuple(round(share / 100 * SIDE) for share in style)

    def pixels(self, selector):
        """A canvas as (height, width, RGBA)."""
        height, width, data = self.page.locator(selector).first.evaluate(
            """(canvas) => [canvas.height, canvas.width, canvas.getContext("2d")
                .getImageData(0, 0, canvas.width, canvas.height).data.join()]"""
        )
        return np.array(data.split(","), dtype=int).reshape(height, width, 4)

    def send_file(self, event, path, target="body"):
        """Drops or pastes a file."""
        self.page.locator(target).evaluate(
            """(target, [type, name, bytes]) => {
                const data = new DataTransfer();
                data.items.add(new File([new Uint8Array(bytes)], name));
                const Kind = type === "paste" ? ClipboardEvent : DragEvent;
                const options = {bubbles: true, dataTransfer: data, clipboardData: data};
                target.dispatchEvent(new Kind(type, options));
            }""",
            [event, path.name, list(path.read_bytes())],
        )
        return self.settle()
