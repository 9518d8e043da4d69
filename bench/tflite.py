"""MobileNets as TensorFlow Lite files: beside the interpreter, and `maps` beside the same as ONNX.

The interpreter keeps every tensor, and NumPy turns its integers into real values. It is timed with
its own kernels, and with XNNPACK, which it takes by default.

usage: tflite.py
"""

import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from harness import CACHE, ROOT, THREADS, check, heading, race, row, start
from jobs import compare_formats
from networks import random_input

SHAPE = (1, 224, 224, 3)
NETWORKS = ("MobileNet", "MobileNetV2")
FORMS = ("float", "int8")
KERNELS = ("BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO")


def convert(name: str) -> None:
    sys.path.append(str(ROOT / "tests/python"))
    import tensorflow as tf
    import tf2onnx
    import tf_keras
    from tflite_support import converted

    tf_keras.utils.set_random_seed(0)
    model, x = getattr(tf_keras.applications, name)(weights=None), random_input(SHAPE)
    # With the statistics of this input, no layer's values fade away.
    for layer in model.layers:
        layer.momentum = 0.0
    model(x, training=True)
    for form in FORMS:
        (CACHE / f"{name}_{form}.tflite").write_bytes(converted(model, [x], form))
    tf2onnx.convert.from_function(
        tf.function(model), [tf.TensorSpec(SHAPE)], opset=17, output_path=CACHE / f"{name}.onnx"
    )


def interpreter(path: Path, names: list[str], kernels: str) -> Callable[[], Any]:
    import tensorflow as tf

    warnings.simplefilter("ignore")
    runner = tf.lite.Interpreter(
        str(path),
        num_threads=THREADS,
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=tf.lite.experimental.OpResolverType[kernels],
    )
    runner.allocate_tensors()
    tensors = {detail["name"]: detail for detail in runner.get_tensor_details()}
    first, x = runner.get_input_details()[0]["index"], random_input(SHAPE)

    def real_values(name: str) -> Any:
        values = runner.get_tensor(tensors[name]["index"])
        scale, zero = tensors[name]["quantization"]
        if scale:
            values = np.subtract(values, zero, dtype=np.float32)
            values *= scale
        return values

    def run() -> dict[str, Any]:
        runner.set_tensor(first, x)
        runner.invoke()
        return {name: real_values(name) for name in names}

    return run


def compare_runs() -> None:
    import cnnscope

    columns = ("cnnscope", "interpreter", "with XNNPACK", "ratio", "ratio to XNNPACK")
    heading("Warm, every layer kept (ms)", "network", *columns)
    with ExitStack() as stack:
        sides = {name: start(stack) for name in ("ours", *KERNELS)}
        for path in (CACHE / f"{name}_{form}.tflite" for name in NETWORKS for form in FORMS):
            names = list(cnnscope.load(path).run(random_input(SHAPE), threads=1))
            want = sides["ours"].set_up("networks.ours", path, SHAPE, None)
            for kernels in KERNELS:
                got = sides[kernels].set_up("tflite.interpreter", path, names, kernels)
                if "float" in path.name:
                    check(got, want)
                else:  # Differences of one step grow from layer to layer.
                    check({name: got[name] for name in names[:4]}, want, 0.05)
            times = race(sides)
            ratios = (times[kernels] / times["ours"] for kernels in KERNELS)
            row(path.stem, *(times[side] * 1e3 for side in sides), *ratios)


if __name__ == "__main__":
    CACHE.mkdir(exist_ok=True)
    for network in NETWORKS:
        if not (CACHE / f"{network}.onnx").exists():
            command = [sys.executable, "-c", f"import tflite; tflite.convert({network!r})"]
            subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True)
    compare_runs()
    compare_formats(
        [CACHE / f"{name}.onnx", *(CACHE / f"{name}_{form}.tflite" for form in FORMS)]
        for name in NETWORKS
    )
