"""Random networks, written out for Keras or in several exporters' dialects of ONNX, and faults."""

import copy
from types import SimpleNamespace as Step

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIZE = 16
FAULTS = {"kernel": "conv", "padding": "conv", "epsilon": "norm", "resize": "up"}


def random_network(seed, blocks=4):
    """A list of steps. Each has a name, an `op`, the names of its `inputs`, and its settings."""
    random = np.random.default_rng(seed)
    steps = []
    shapes = {"input": (SIZE, 3)}

    def add(op, inputs, size=None, channels=None, **settings):
        name = f"{op}_{len(steps)}"
        steps.append(Step(name=name, op=op, inputs=inputs, **settings))
        shapes[name] = size or shapes[inputs[0]][0], channels or shapes[inputs[0]][1]
        return name

    def uniform(low, high, *shape):
        return random.uniform(low, high, shape).astype(np.float32)

    def unit(x, channels=8, window=3, stride=1, depthwise=False, active=True):
        size, inputs = shapes[x]
        channels, inputs = (inputs, 1) if depthwise else (channels, inputs)
        kernel = uniform(-1, 1, window, window, inputs, channels) * 2 / window / inputs**0.5
        pads = (window // 2 - (stride - 1), window // 2)
        settings = {"kernel": kernel, "bias": uniform(-0.2, 0.2, channels), "pads": pads}
        x = add("conv", [x], size // stride, channels, stride=stride, dw=depthwise, **settings)
        if random.random() < 0.7:
            fresh = random.random() < 0.25
            ranges = [(1, 1), (0, 0)] * 2 if fresh else [(0.5, 1.5), (-0.3, 0.3)] * 2
            scale, offset, variance, mean = (uniform(*ends, channels) for ends in ranges)
            x = add("norm", [x], weights=[scale, offset, mean, variance], epsilon=1e-3)
        return add(str(random.choice(["relu", "relu", "swish"])), [x]) if active else x

    def residual(x):
        inner = unit(unit(x, depthwise=random.random() < 0.3), shapes[x][1], active=False)
        shortcut = unit(x, shapes[x][1], 1, active=False) if random.random() < 0.5 else x
        return add("relu", [add("add", [shortcut, inner])])

    def branches(x):
        parts = [unit(x, 4), unit(x, 4), unit(unit(x, 4, 1), 4)]
        return add("concat", parts, channels=12)

    def down_and_up(x):
        size, channels = shapes[x]
        low = unit(add("pool", [x], size // 2)) if random.random() < 0.5 else unit(x, stride=2)
        high = add("up", [low], size, mode=str(random.choice(["nearest", "bilinear"])))
        return unit(add("concat", [high, x], channels=8 + channels))

    x = unit("input")
    kinds = [residual, branches, lambda x: add("dropout", [unit(x)]), down_and_up]
    for block in random.permutation([*kinds, *random.choice(kinds, blocks)][:blocks]):
        x = block(x)
    x = add("pool", [x], SIZE // 2)
    flat = random.random() < 0.5
    inputs = shapes[x][1] * (shapes[x][0] ** 2 if flat else 1)
    x = add("flatten" if flat else "mean", [x], maps=shapes[x])
    x = add("dense", [x], kernel=uniform(-1, 1, inputs, 10) / inputs**0.5, bias=uniform(0, 1, 10))
    add("softmax", [x])
    return steps


def fault_sites(steps, fault):
    sites = [step for step in steps if step.op == FAULTS[fault]]
    return [step.name for step in sites if step.op != "conv" or len(step.kernel) > 1]


def planted(steps, fault, name):
    steps = copy.deepcopy(steps)
    step = next(step for step in steps if step.name == name)
    if fault == "kernel":
        step.kernel = step.kernel.swapaxes(0, 1)
    elif fault == "padding":
        step.pads = (step.pads[0] + 1, step.pads[1] - 1)
    elif fault == "epsilon":
        step.epsilon = 1e-5
    else:
        step.mode = "nearest" if step.mode == "bilinear" else "bilinear"
    return steps


def norm_after(steps, name):
    """The normalisation that an exporter would fold into this step, if there is one."""
    return next((step for step in steps if step.op == "norm" and step.inputs == [name]), None)


def to_keras(keras, steps, named=True):
    layers = keras.layers
    values = {"input": keras.Input((SIZE, SIZE, 3))}
    for step in steps:
        x = [values[name] for name in step.inputs]
        x, name, weights = x if len(x) > 1 else x[0], step.name if named else None, []
        if step.op == "conv":
            window, same = len(step.kernel), step.pads[1] == len(step.kernel) // 2
            settings = {"strides": step.stride, "padding": "same" if same else "valid"}
            x = x if same else layers.ZeroPadding2D((step.pads, step.pads))(x)
            if step.dw:
                layer = layers.DepthwiseConv2D(window, name=name, **settings)
            else:
                layer = layers.Conv2D(len(step.bias), window, name=name, **settings)
            weights = [step.kernel.swapaxes(2, 3) if step.dw else step.kernel, step.bias]
        elif step.op == "norm":
            layer = layers.BatchNormalization(epsilon=step.epsilon, name=name)
            weights = step.weights
        elif step.op == "dense":
            layer, weights = layers.Dense(len(step.bias), name=name), [step.kernel, step.bias]
        elif step.op == "up":
            layer = layers.UpSampling2D(interpolation=step.mode, name=name)
        elif step.op == "dropout":
            layer = layers.Dropout(0.5, name=name)
        elif step.op in ("relu", "swish", "softmax"):
            layer = layers.Activation(step.op, name=name)
        else:
            kinds = {"add": layers.Add, "concat": layers.Concatenate, "flatten": layers.Flatten}
            kinds |= {"pool": layers.MaxPooling2D, "mean": layers.GlobalAveragePooling2D}
            layer = kinds[step.op](name=name)
        values[step.name] = layer(x)
        layer.set_weights(weights)
    return keras.Model(values["input"], values[steps[-1].name])


def to_onnx(steps, path, folded=False, split=False, seed=None):
    """Writes a channels-first model, and returns each step's nodes, of which its result is last.

    `folded` folds normalisations into convolutions. `split` makes padding, biases and
    normalisations nodes of their own, and flattens channels first. With a `seed`, branches come in
    another order, and the steps trade names.
    """
    nodes, constants = [], []
    random = np.random.default_rng(seed)
    names = {step.name: step.name for step in steps} | {"input": "input"}
    if seed is not None:
        for op in sorted({step.op for step in steps}):
            own = [step.name for step in steps if step.op == op]
            names |= dict(zip(own, map(str, random.permutation(own)), strict=True))

    def node(op, *inputs, name=None, **attributes):
        given = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(numpy_helper.from_array(np.array(value), f"w{len(constants)}"))
            given.append(value if isinstance(value, str) else constants[-1].name)
        nodes.append(helper.make_node(op, given, [name or f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def affine_form(norm):
        scale, offset, mean, variance = norm.weights
        factor = scale / np.sqrt(variance + np.float32(norm.epsilon))
        return factor, offset - mean * factor

    def convolution(step, x, name):
        kernel, bias, pads = step.kernel, step.bias, np.repeat(step.pads, 2).tolist()
        if folded and (norm := norm_after(steps, step.name)):
            factor, shift = affine_form(norm)
            kernel, bias, names[norm.name] = kernel * factor, bias * factor + shift, name
        settings = {"strides": [step.stride] * 2, "group": len(bias) if step.dw else 1}
        kernel = kernel.transpose(3, 2, 0, 1)
        if not split:
            return node("Conv", x, kernel, bias, name=name, pads=pads, **settings)
        x = node("Pad", x, [0, 0, *pads[:2], 0, 0, *pads[2:]]) if any(pads) else x
        return node("Add", node("Conv", x, kernel, **settings), bias[:, None, None], name=name)

    done, waiting, flattened = {"input": []}, list(steps), None
    while waiting:
        ready = [i for i, step in enumerate(waiting) if done.keys() >= set(step.inputs)]
        step = waiting.pop(ready[0] if seed is None else random.choice(ready))
        first = len(nodes)
        x, name = [names[source] for source in step.inputs], names[step.name]
        if step.op == "conv":
            convolution(step, *x, name)
        elif step.op == "norm" and split and not folded:
            factor, shift = (values[:, None, None] for values in affine_form(step))
            node("Add", node("Mul", *x, factor), shift, name=name)
        elif step.op == "norm" and not folded:
            node("BatchNormalization", *x, *step.weights, name=name, epsilon=step.epsilon)
        elif step.op == "swish":
            node("Mul", *x, node("Sigmoid", *x), name=name)
        elif step.op == "up":
            mode = step.mode.replace("bi", "")
            node("Resize", *x, "", np.float32([1, 1, 2, 2]), name=name, mode=mode)
        elif step.op == "pool":
            node("MaxPool", *x, name=name, kernel_shape=[2, 2], strides=[2, 2])
        elif step.op == "mean":
            node("Flatten", node("GlobalAveragePool", *x), name=name)
        elif step.op == "flatten":
            flattened = step.maps if split else None
            node("Flatten", x[0] if split else node("Transpose", *x, perm=[0, 2, 3, 1]), name=name)
        elif step.op == "dense":
            kernel = step.kernel
            if flattened:
                kernel = kernel.reshape(-1, flattened[1], 10).swapaxes(0, 1).reshape(kernel.shape)
            node("Gemm", *x, kernel, step.bias, name=name)
        elif step.op == "concat":
            node("Concat", *x, name=name, axis=1)
        elif step.op != "norm":
            node(step.op.capitalize(), *x, name=name)
        done[step.name] = [added.output[0] for added in nodes[first:]] or done[step.inputs[0]]

    def declared(name, shape):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]

    ends = declared("input", [1, 3, SIZE, SIZE]), declared(names[steps[-1].name], None)
    graph = helper.make_graph(nodes, "random", *ends, constants)
    opset = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opset, ir_version=8), path)
    return done
