"""Builds small ONNX models, and compares cnnscope with ONNX Runtime on any model."""

import cnnscope
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from support import assert_close


def node(operator, inputs, outputs="y", **attributes):
    """Inputs and outputs are names separated by spaces, with _ for one that is left out."""
    inputs = ["" if name == "_" else name for name in inputs.split()]
    return helper.make_node(operator, inputs, outputs.split(), **attributes)


def graph_of(nodes, inputs=(), outputs=None, **stored):
    """`inputs` maps names to shapes. Stored floats become float32, unless they are arrays."""

    def tensor(name, values):
        array = np.asarray(values)
        as_given = isinstance(values, np.ndarray | np.generic) or array.dtype != np.float64
        return numpy_helper.from_array(array if as_given else array.astype(np.float32), name)

    return helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s)
            for n, s in dict(inputs).items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output],
        [tensor(name, values) for name, values in stored.items()],
    )


def model_of(nodes, shape, opset=19, outputs=None, functions=(), **stored):
    """A model with one input, x."""
    versions = {"": opset, "custom": 1, "com.microsoft": 1}
    return helper.make_model(
        graph_of(nodes, {"x": shape}, outputs, **stored),
        opset_imports=[helper.make_opsetid(*pair) for pair in versions.items()],
        functions=functions,
        ir_version=10,
    )


def saved(model, folder):
    path = folder / "model.onnx"
    path.unlink(missing_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def runtime_values(model, x, names=()):
    """ONNX Runtime's outputs and the tensors named, with its graph optimisations off."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    listed = {output.name for output in copy.graph.output}
    copy.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in listed)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(copy.SerializeToString(), options)
    values = session.run(None, {session.get_inputs()[0].name: x})
    return {output.name: value for output, value in zip(copy.graph.output, values, strict=True)}


def assert_matches_runtime(model, folder, x=None, tolerance=2e-5):
    """Every output agrees with ONNX Runtime's. Returns all the layers."""
    if x is None:
        x = noise([axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim])
    layers = cnnscope.load(saved(model, folder)).run(x)
    assert not layers.skipped
    for name, want in runtime_values(model, x).items():
        assert_close(
            layers[name], want, tolerance, f"{name} of {onnx.printer.to_text(model.graph)[:600]}"
        )
    return layers
