"""Converts Keras files to ONNX for the peers, with each layer an output under cnnscope's name.

usage: convert_keras.py FOLDER FILE...
"""

import sys
from pathlib import Path
from typing import Any

import keras
import onnx
import tensorflow as tf
import tf2onnx
import tf_keras


def load(path: Path) -> Any:
    if path.suffix == ".keras":
        return keras.saving.load_model(path, compile=False)
    if path.suffix != ".json":
        return tf_keras.models.load_model(path, compile=False)
    model = tf_keras.models.model_from_json(path.read_text())
    model.load_weights(path.with_name(f"{path.stem}_weights.h5"))
    return model


def record(model: Any, outputs: dict[str, Any], prefix: str = "") -> None:
    for layer in model.layers:
        if hasattr(layer, "layers"):
            record(layer, outputs, f"{prefix}{layer.name}/")
            continue

        def call(*args: Any, _call: Any = layer.call, _name: str = layer.name, **more: Any) -> Any:
            outputs[prefix + _name] = result = _call(*args, **more)
            return result

        object.__setattr__(layer, "call", call)


def convert(path: Path, target: Path) -> None:
    model = load(path)
    outputs: dict[str, Any] = {}
    record(model, outputs)

    def every_layer(x: Any) -> list[Any]:
        outputs.clear()
        model(x)
        return list(outputs.values())

    shape = [1, *(extent or 320 for extent in model.inputs[0].shape[1:])]
    converted, _ = tf2onnx.convert.from_function(
        tf.function(every_layer, autograph=False), [tf.TensorSpec(shape)], opset=17
    )
    for output, name in zip(converted.graph.output, outputs, strict=True):
        converted.graph.node.append(onnx.helper.make_node("Identity", [output.name], [name]))
        output.name = name
    onnx.save(converted, target)


if __name__ == "__main__":
    for source in map(Path, sys.argv[2:]):
        convert(source, Path(sys.argv[1]) / f"{source.stem}.onnx")
