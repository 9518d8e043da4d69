"""Each public operator through Python, beside PyTorch, TensorFlow and ONNX Runtime.

Every side gets its input in its own layout, and PyTorch in both. `of limit` is the time that the
machine's arithmetic or its memory would need, whichever is longer, as a share of ours.

usage: operators.py [NAME...]
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from harness import THREADS, TORCH_PYTHON, check, heading, machine_limits, race, row, start

Call = Callable[[], Any]
# The side of the input, and its channels.
SIZES = {"small": (16, 16), "medium": (56, 64), "large": (256, 64)}
OPERATORS = [
    *("conv", "strided", "dilated", "depthwise", "pointwise", "separable", "conv_transpose"),
    *("max_pool", "switches", "average_pool", "nearest", "bilinear", "bed_of_nails"),
    *("max_unpool", "pixel_shuffle", "pixel_unshuffle", "upsample_adjoint", "average_adjoint"),
]


class Arrays:
    """An input and kernels, as Keras lays them out."""

    def __init__(self, side: int, channels: int) -> None:
        random = np.random.default_rng(0)
        self.side, self.channels = side, channels
        self.x, self.full, self.deep, self.point, self.up = (
            random.uniform(-1, 1, shape).astype(np.float32)
            for shape in (
                (1, side, side, channels),
                (3, 3, channels, channels),
                (3, 3, channels, 1),
                (1, 1, channels, channels),
                (4, 4, channels, channels),
            )
        )
        down, across = (random.integers(0, 2, self.x.shape) for _ in range(2))
        starts = 2 * np.arange(side)
        rows, columns = starts[:, None, None] + down, starts[:, None] + across
        self.switches = (rows * 2 * side + columns).astype(np.int32)


def ours(name: str, side: int, channels: int) -> Call:
    from cnnscope import ops

    a, t = Arrays(side, channels), THREADS
    calls: dict[str, Call] = {
        "conv": lambda: ops.conv(a.x, a.full, padding="same", threads=t),
        "strided": lambda: ops.conv(a.x, a.full, strides=2, threads=t),
        "dilated": lambda: ops.conv(a.x, a.full, padding="same", dilation=2, threads=t),
        "depthwise": lambda: ops.depthwise_conv(a.x, a.deep, padding="same", threads=t),
        "pointwise": lambda: ops.pointwise_conv(a.x, a.point, threads=t),
        "separable": lambda: ops.separable_conv(a.x, a.deep, a.point, padding="same", threads=t),
        "conv_transpose": lambda: ops.conv_transpose(
            a.x, a.up, strides=2, padding="same", threads=t
        ),
        "max_pool": lambda: ops.max_pool(a.x, threads=t),
        "switches": lambda: ops.max_pool_with_switches(a.x, threads=t)[0],
        "average_pool": lambda: ops.average_pool(a.x, threads=t),
        "nearest": lambda: ops.upsample(a.x, threads=t),
        "bilinear": lambda: ops.upsample(a.x, interpolation="bilinear", threads=t),
        "bed_of_nails": lambda: ops.bed_of_nails_unpool(a.x, threads=t),
        "max_unpool": lambda: ops.max_unpool(a.x, a.switches, threads=t),
        "pixel_shuffle": lambda: ops.pixel_shuffle(a.x, order="pytorch", threads=t),
        "pixel_unshuffle": lambda: ops.pixel_unshuffle(a.x, order="pytorch", threads=t),
        "upsample_adjoint": lambda: ops.upsample_adjoint(a.x, threads=t),
        "average_adjoint": lambda: ops.average_pool_adjoint(a.x, threads=t),
    }
    return calls[name]


class ChannelsFirst:
    """Turns a result to channels last only when it is checked, which is not timed."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def __array__(self, **_: object) -> Any:
        return np.asarray(self._values).transpose(0, 2, 3, 1)


def pytorch(name: str, side: int, channels: int, channels_last: bool) -> Call:
    import torch
    from torch.nn import functional as f

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    a = Arrays(side, channels)

    def turned(array: Any, *order: int) -> Any:
        return torch.from_numpy(array).permute(order).contiguous(memory_format=layout)

    x, switches = turned(a.x, 0, 3, 1, 2), turned(a.switches.astype(np.int64), 0, 3, 1, 2)
    full, point, up = (turned(kernel, 3, 2, 0, 1) for kernel in (a.full, a.point, a.up))
    deep = turned(a.deep, 2, 3, 0, 1)

    doubled = torch.empty(1, channels, 2 * side, 2 * side, memory_format=layout)

    def bed_of_nails() -> Any:
        y = torch.zeros_like(doubled)
        y[..., ::2, ::2] = x
        return y

    calls: dict[str, Call] = {
        "conv": lambda: f.conv2d(x, full, padding=1),
        "strided": lambda: f.conv2d(x, full, stride=2),
        "dilated": lambda: f.conv2d(x, full, padding=2, dilation=2),
        "depthwise": lambda: f.conv2d(x, deep, padding=1, groups=channels),
        "pointwise": lambda: f.conv2d(x, point),
        "separable": lambda: f.conv2d(f.conv2d(x, deep, padding=1, groups=channels), point),
        "conv_transpose": lambda: f.conv_transpose2d(x, up, stride=2, padding=1),
        "max_pool": lambda: f.max_pool2d(x, 2),
        "switches": lambda: f.max_pool2d(x, 2, return_indices=True)[0],
        "average_pool": lambda: f.avg_pool2d(x, 2),
        "nearest": lambda: f.interpolate(x, scale_factor=2),
        "bilinear": lambda: f.interpolate(x, scale_factor=2, mode="bilinear"),
        "bed_of_nails": bed_of_nails,
        "max_unpool": lambda: f.max_unpool2d(x, switches, 2),
        "pixel_shuffle": lambda: f.pixel_shuffle(x, 2),
        "pixel_unshuffle": lambda: f.pixel_unshuffle(x, 2),
        "upsample_adjoint": lambda: f.avg_pool2d(x, 2, divisor_override=1),
        "average_adjoint": lambda: torch.ops.aten.avg_pool2d_backward(
            x, doubled, [2, 2], [2, 2], [0, 0], False, True, None
        ),
    }
    call = calls[name]
    return lambda: ChannelsFirst(call())


def tensor_flow(name: str, side: int, channels: int) -> Call | None:
    import tensorflow as tf

    a = Arrays(side, channels)
    x, full, deep, point, up = map(tf.constant, (a.x, a.full, a.deep, a.point, a.up))
    doubled = (2 * side, 2 * side)
    calls: dict[str, Call] = {
        "conv": lambda: tf.nn.conv2d(x, full, 1, "SAME"),
        "strided": lambda: tf.nn.conv2d(x, full, 2, "VALID"),
        "dilated": lambda: tf.nn.conv2d(x, full, 1, "SAME", dilations=2),
        "depthwise": lambda: tf.nn.depthwise_conv2d(x, deep, [1] * 4, "SAME"),
        "pointwise": lambda: tf.nn.conv2d(x, point, 1, "VALID"),
        "separable": lambda: tf.nn.separable_conv2d(x, deep, point, [1] * 4, "SAME"),
        "conv_transpose": lambda: tf.nn.conv2d_transpose(x, up, (1, *doubled, channels), 2),
        "max_pool": lambda: tf.nn.max_pool2d(x, 2, 2, "VALID"),
        "switches": lambda: tf.nn.max_pool_with_argmax(x, 2, 2, "VALID")[0],
        "average_pool": lambda: tf.nn.avg_pool2d(x, 2, 2, "VALID"),
        "nearest": lambda: tf.image.resize(x, doubled, "nearest"),
        "bilinear": lambda: tf.image.resize(x, doubled),
    }
    return calls.get(name)


def onnx_runtime(name: str, side: int, channels: int) -> Call | None:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    a, node = Arrays(side, channels), helper.make_node
    pool, pads = {"kernel_shape": [2, 2], "strides": [2, 2]}, [1] * 4
    graphs = {
        "conv": [node("Conv", ["x", "full"], ["y"], pads=pads)],
        "strided": [node("Conv", ["x", "full"], ["y"], strides=[2, 2])],
        "dilated": [node("Conv", ["x", "full"], ["y"], pads=[2] * 4, dilations=[2, 2])],
        "depthwise": [node("Conv", ["x", "deep"], ["y"], pads=pads, group=channels)],
        "pointwise": [node("Conv", ["x", "point"], ["y"])],
        "separable": [
            node("Conv", ["x", "deep"], ["h"], pads=pads, group=channels),
            node("Conv", ["h", "point"], ["y"]),
        ],
        "conv_transpose": [node("ConvTranspose", ["x", "up"], ["y"], strides=[2, 2], pads=pads)],
        "max_pool": [node("MaxPool", ["x"], ["y"], **pool)],
        "switches": [node("MaxPool", ["x"], ["y", "where"], **pool)],
        "average_pool": [node("AveragePool", ["x"], ["y"], **pool)],
        "nearest": [node("Resize", ["x", "", "scales"], ["y"])],
        "bilinear": [node("Resize", ["x", "", "scales"], ["y"], mode="linear")],
        "max_unpool": [node("MaxUnpool", ["x", "switches"], ["y"], **pool)],
        "pixel_shuffle": [node("DepthToSpace", ["x"], ["y"], blocksize=2, mode="CRD")],
    }
    if name not in graphs:
        return None
    constants = {key: getattr(a, key).transpose(3, 2, 0, 1) for key in ("full", "point", "up")}
    constants["deep"] = a.deep.transpose(2, 3, 0, 1)
    constants["scales"] = np.array([1, 1, 2, 2], np.float32)
    constants["switches"] = (a.switches + np.arange(channels) * 4 * side**2).transpose(0, 3, 1, 2)
    x = np.ascontiguousarray(a.x.transpose(0, 3, 1, 2))
    graph = helper.make_graph(
        graphs[name],
        name,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_empty_tensor_value_info(output) for output in graphs[name][-1].output],
        [numpy_helper.from_array(value, key) for key, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: ChannelsFirst(session.run(None, {"x": x})[0])


def least_seconds(name: str, side: int, channels: int, flops: float, bandwidth: float) -> float:
    """The arithmetic of the direct method, or reading the input and writing the output once."""
    values = side * side * channels
    terms = {
        "conv": 9 * channels,
        "strided": 9 * channels / 4,
        "dilated": 9 * channels,
        "depthwise": 9,
    }
    terms |= {"pointwise": channels, "separable": 9 + channels, "conv_transpose": 16 * channels}
    moved = {"switches": 1.5, "max_unpool": 6.0}
    moved |= dict.fromkeys(("strided", "max_pool", "average_pool", "upsample_adjoint"), 1.25)
    moved |= dict.fromkeys(
        ("conv_transpose", "nearest", "bilinear", "bed_of_nails", "average_adjoint"), 5
    )
    return max(2 * values * terms.get(name, 0) / flops, 4 * values * moved.get(name, 2) / bandwidth)


def main(names: list[str]) -> None:
    flops, bandwidth = machine_limits()
    heading(
        "Operators (µs)",
        "operator",
        "size",
        "cnnscope",
        "fastest peer",
        "its time",
        "ratio",
        "of limit",
    )
    with ExitStack() as stack:
        sides = {
            "cnnscope": (start(stack), "ours", ()),
            "PyTorch": (start(stack, TORCH_PYTHON), "pytorch", (False,)),
            "PyTorch, channels last": (start(stack, TORCH_PYTHON), "pytorch", (True,)),
            "TensorFlow": (start(stack), "tensor_flow", ()),
            "ONNX Runtime": (start(stack), "onnx_runtime", ()),
        }
        for name in names:
            for label, size in SIZES.items():
                results = {
                    side: worker.set_up(f"operators.{function}", name, *size, *more)
                    for side, (worker, function, more) in sides.items()
                }
                entered = {side: sides[side][0] for side, result in results.items() if result}
                for side in entered:
                    check(results["cnnscope"], results[side], 5e-5)
                times = race(entered, rounds=9, seconds=0.015)
                own = times.pop("cnnscope")
                peer = min(times, key=times.__getitem__)
                share = least_seconds(name, *size, flops, bandwidth) / own
                row(
                    name,
                    label,
                    own * 1e6,
                    peer,
                    times[peer] * 1e6,
                    times[peer] / own,
                    f"{share:.0%}",
                )


if __name__ == "__main__":
    main(sys.argv[1:] or OPERATORS)
