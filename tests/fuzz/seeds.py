"""Writes a starting corpus for each fuzzer into FOLDER/NAME.

usage: seeds.py FOLDER
"""

import base64
import io
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
MODELS = [*(ROOT / "examples").iterdir(), *(ROOT.parent / "shared/models").glob("*")]
SPECS = [
    "Conv2D(8, (3, 3), strides=2, padding='same', activation='relu', groups=2)",
    "Conv2DTranspose(2, 3, strides=(2, 1), output_padding=(1, 0))",
    "SeparableConv2D(3, 3, depth_multiplier=2, dilation_rate=2, use_bias=False)",
    "UpSampling2D(size=(3, 2), interpolation='bicubic')",
    "AveragePooling2D(pool_size=3, strides=1, data_format='channels_first')",
    "ZeroPadding2D(((1, 2), (0, 3)))",
    "Cropping2D(1)",
    "Reshape((-1, 4))",
    "Permute([2, 1, 3])",
    "Resizing(7, 9, crop_to_aspect_ratio=True)",
    "Rescaling(scale=1/255, offset=-1e-1)",
    "GroupNormalization(groups=2, axis=-1)",
    "ReLU(max_value=None, threshold=0.5)",
]


def keras_configs():
    for path in MODELS:
        if path.suffix == ".json":
            yield path.read_bytes()
        elif path.suffix == ".keras":
            yield zipfile.ZipFile(path).read("config.json")
        elif path.suffix in (".h5", ".hdf5") and (
            text := h5py.File(path).attrs.get("model_config")
        ):
            yield text.encode() if isinstance(text, str) else bytes(text)


def onnx_models():
    """ONNX's own cases, with the inputs after the first as initializers."""
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases(None):
        model, (inputs, _) = case.model, case.data_sets[0]
        for declared, values in list(zip(model.graph.input, inputs, strict=False))[1:]:
            if isinstance(values, np.ndarray | np.generic):
                model.graph.initializer.append(onnx.numpy_helper.from_array(values, declared.name))
        yield model.SerializeToString()


def saved_models():
    import tf_keras

    layers = [tf_keras.layers.Dense(2, input_shape=(1,)), tf_keras.layers.Dense(1, dtype="float16")]
    for traces in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            tf_keras.Sequential(layers).save(folder, save_traces=traces)
            index, data = sorted(Path(folder, "variables").iterdir(), reverse=True)
            files = [Path(folder, "keras_metadata.pb"), index, data]
            yield b"<next>".join(file.read_bytes() for file in files)


def tflite_models():
    """What the tests load."""
    with tempfile.TemporaryDirectory() as folder:
        tests = sorted((ROOT / "tests/python").glob("test_tflite_*.py"))
        options = ["-q", "-k", "not published", "--basetemp", f"{folder}/made"]
        subprocess.run([sys.executable, "-m", "pytest", *tests, *options], check=True)
        return sorted({path.read_bytes() for path in Path(folder).rglob("*.tflite")})


def pt2_programs(paths):
    """Each node as a program of its own, whose tensors are inputs; and a small archive."""
    for path in paths:
        archive = zipfile.ZipFile(path)
        entries = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
        whole = json.loads(entries["models/model.json"])
        graph = whole["graph_module"]["graph"]
        for node in graph["nodes"]:
            node["metadata"] = {"nn_module_stack": node["metadata"].get("nn_module_stack")}
            read, made = (
                dict.fromkeys(re.findall(r'"name": "(\w+)"}', json.dumps(node[side])))
                for side in ("inputs", "outputs")
            )
            known = graph["tensor_values"]
            tensors = {name: known[name] for name in read | made if name in known}
            signature = {
                "input_specs": [
                    {"user_input": {"arg": {"as_tensor": {"name": name}}}} for name in read
                ],
                "output_specs": [{"user_output": {"arg": output}} for output in node["outputs"]],
            }
            module = {"graph": {"nodes": [node], "tensor_values": tensors}, "signature": signature}
            yield (program := json.dumps(whole | {"graph_module": module}).encode())
    entries["models/model.json"] = program
    with zipfile.ZipFile(file := io.BytesIO(), "w") as small:
        for name, data in entries.items():
            small.writestr(f"m/{name}", data)
    # A checksum of zero is not compared.
    contents = file.getvalue()
    for entry in small.infolist():
        contents = contents.replace(entry.CRC.to_bytes(4, "little"), bytes(4))
    yield contents


def arrays():
    for dtype in ("<f4", ">f8", "<f2", "u1", ">i2", "<i8", "?"):
        for order in "CF":
            np.save(file := io.BytesIO(), np.ones((2, 3, 1), dtype, order))
            yield file.getvalue()


def archives():
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), a=np.ones((2, 3), "f"), b=np.arange(40), c=np.array(["text"]))
        yield file.getvalue()


def code_objects():
    for codes in json.loads((ROOT / "tests/python/lambda_code.json").read_text()).values():
        for code in codes:
            yield from (code.encode(), base64.b64decode(code))


if __name__ == "__main__":
    corpora = {
        "keras_config": keras_configs(),
        "keras_spec": (spec.encode() for spec in SPECS),
        "npy": arrays(),
        "npz": archives(),
        "onnx": onnx_models(),
        "pt2": pt2_programs(sorted((ROOT / "tests/python/pt2").glob("*.pt2"), reverse=True)),
        "python_code": code_objects(),
        "saved_model": saved_models(),
        "scan": [(ROOT / "tests/python/version1.scan").read_bytes()[:-4]],
        "tflite": tflite_models(),
    }
    for name, seeds in corpora.items():
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            if len(seed) < 20_000:
                (folder / f"seed{number}").write_bytes(seed)
