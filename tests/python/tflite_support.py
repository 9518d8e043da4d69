"""Makes TensorFlow Lite files, and compares cnnscope with TensorFlow's interpreter on them."""

import copy
import zipfile
from pathlib import Path

import cnnscope
import flatbuffers
import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema

FORMS = ["float", "float16", "dynamic", "int8", "16x8"]
QUANTISED = {schema.TensorType.INT8, schema.TensorType.UINT8, schema.TensorType.INT16}


def converted(function, examples, form="float", io=None):
    """`function` is a Keras model or takes tensors like `examples`, which also calibrate it."""
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in examples]
    traced = tf.function(lambda *x: function(*x), autograph=False).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    if form != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if form in ("int8", "16x8"):
        converter.representative_dataset = lambda: [list(examples)]
    if form == "16x8":
        ops = tf.lite.OpsSet
        wide = ops.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide, ops.TFLITE_BUILTINS]
    if io:
        converter.inference_input_type = converter.inference_output_type = io
    return converter.convert()


def unpacked(contents):
    return schema.ModelT.InitFromPackedBuf(contents, 0)


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def operator_types(model):
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    types = [
        code.customCode.decode()
        if code.customCode
        else names[max(code.builtinCode, code.deprecatedBuiltinCode)]
        for code in model.operatorCodes
    ]
    return [types[op.opcodeIndex] for op in model.subgraphs[0].operators]


def interpreted(contents, inputs):
    """By number, each tensor's name, its real values and its step, which is 0 if it has none."""
    model = unpacked(contents)
    kernels = tf.lite.experimental.OpResolverType
    options = {"model_content": contents, "experimental_preserve_all_tensors": True}
    try:
        interpreter = tf.lite.Interpreter(
            experimental_op_resolver_type=kernels.BUILTIN_REF, **options
        )
    except ValueError:  # Some operators have no reference kernel.
        plain = kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = tf.lite.Interpreter(experimental_op_resolver_type=plain, **options)
    for detail, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], x.shape)
    interpreter.allocate_tensors()
    for detail, x in zip(interpreter.get_input_details(), inputs, strict=True):
        scale, zero = detail["quantization"]
        if np.issubdtype(detail["dtype"], np.integer):
            limits, steps = np.iinfo(detail["dtype"]), x / (scale or 1)
            x = np.clip(np.trunc(steps + np.copysign(0.5, steps)) + zero, limits.min, limits.max)
        interpreter.set_tensor(detail["index"], x.astype(detail["dtype"]))
    interpreter.invoke()
    graph = model.subgraphs[0]
    read = {*graph.outputs, *(i for op in graph.operators for i in op.inputs)}
    computed = set(graph.inputs)
    for op, kind in zip(graph.operators, operator_types(model), strict=True):
        # A loop leaves out the results that nothing reads.
        computed |= set(op.outputs) & read if kind == "WHILE" else set(op.outputs)
    tensors = {}
    for detail in interpreter.get_tensor_details():
        if detail["index"] in computed and np.prod(detail["shape"]):
            values = interpreter.get_tensor(detail["index"]).astype(np.float32)
            scale, zero = detail["quantization"] if detail["dtype"] != np.float32 else (0, 0)
            real = (values - zero) * np.float32(scale) if scale else values
            tensors[detail["index"]] = (detail["name"], real, scale)
    return tensors


def layers_of(contents, inputs, path):
    path.write_bytes(contents)
    model = cnnscope.load(path)
    result = model.run(dict(zip(model.inputs, inputs, strict=True)))
    assert not result.skipped, result.skipped
    return result


def cut_apart(model, tensors, layers):
    """The model with the data that each operator reads as inputs, and the values of those."""
    model = copy.deepcopy(model)
    graph = model.subgraphs[0]
    given = {i: i for i in graph.inputs}
    for op in graph.operators:
        for i in op.inputs:
            if i not in given and i in tensors and tensors[i][0] in layers:
                given[i] = len(graph.tensors)
                twin = copy.copy(graph.tensors[i])
                twin.name, twin.shape = f"given {i}", tensors[i][1].shape
                twin.shapeSignature = None
                graph.tensors.append(twin)
        op.inputs = [given.get(i, i) for i in op.inputs]
    graph.inputs = list(given.values())
    return packed(model), [tensors[i][1] for i in given]


def errors(contents, inputs, folder):
    """For each layer: its type, and its error both end to end and given the interpreter's own
    inputs to it. An error of 1 is one step, or for floats 5e-4 of the peak."""
    model = unpacked(contents)
    tensors = interpreted(contents, inputs)
    whole = layers_of(contents, inputs, Path(folder) / "whole.tflite")
    apart = layers_of(*cut_apart(model, tensors, whole), Path(folder) / "apart.tflite")
    found = {}
    for op, kind in zip(model.subgraphs[0].operators, operator_types(model), strict=True):
        for name, right, step in (tensors[i] for i in op.outputs if i in tensors):
            if name in whole:
                assert whole[name].shape == right.shape, name
                # A mean of centred values is only rounding noise.
                unit = step * 1.01 or max(5e-4 * np.abs(right).max(), 1e-6)
                found[name] = (
                    kind,
                    *(np.abs(r[name] - right).max() / unit for r in (whole, apart)),
                )
    return found


def assert_matches(contents, inputs, folder):
    """Returns the types of the layers."""
    found = errors(contents, inputs, folder)
    assert found
    is_float = all(t.type not in QUANTISED for t in unpacked(contents).subgraphs[0].tensors)
    for name, (kind, whole, apart) in found.items():
        assert apart <= 1, f"{name} ({kind}) is off by {apart:.3g}"
        assert whole <= 1 or not is_float, f"{name} ({kind}) ends up off by {whole:.3g}"
    return {kind for kind, *_ in found.values()}


class Sketch:
    """A file that is written tensor by tensor, for what today's converter does not write."""

    def __init__(self):
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []

    def tensor(self, shape=(), dtype="float32", scale=None, zero=0, axis=0):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        if scale is not None:
            steps = tensor.quantization = schema.QuantizationParametersT()
            steps.scale = np.atleast_1d(np.float32(scale))
            steps.zeroPoint, steps.quantizedDimension = [zero] * len(steps.scale), axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, *kind, **steps):
        self.graph.inputs.append(self.tensor(shape, *kind, **steps))
        return self.graph.inputs[-1]

    def buffer(self, contents):
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(contents, np.uint8)
        return len(self.model.buffers) - 1

    def constant(self, values, **steps):
        number = self.tensor(values.shape, values.dtype, **steps)
        self.graph.tensors[number].buffer = self.buffer(values.tobytes())
        return number

    def add(self, kind, inputs, outputs=1, options=None, **fields):
        """`options` names a builtin's table, or is a custom operator's bytes. Returns `outputs`,
        which may be a count of new float tensors. The last operator's are the model's."""
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        if isinstance(options, bytes):
            code.customCode, op.customOptions = kind, np.frombuffer(options, np.uint8)
        elif options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(op.builtinOptions).update(fields)
        if isinstance(outputs, int):
            outputs = [self.tensor() for _ in range(outputs)]
        op.opcodeIndex, op.inputs, op.outputs = len(self.model.operatorCodes), inputs, outputs
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)
        self.graph.outputs = outputs
        return outputs

    def __bytes__(self):
        return packed(self.model)

    def load(self, folder, appended=None, **options):
        path = Path(folder) / "model.tflite"
        path.write_bytes(bytes(self))
        for name, text in (appended or {}).items():
            with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(name, text)
        return cnnscope.load(path, **options)


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)
