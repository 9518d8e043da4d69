"""Writes what torch.export cannot take, such as TorchScript, with PyTorch's deprecated ONNX tracer.

The tracer's own names cannot be trusted: it folds a normalisation into the convolution before it,
and keeps the convolution's name. So each submodule's result is exported as one more output, which
pins its value, and is afterwards turned back into an inner layer.
"""

import contextlib
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ._stated import stated_files
from ._torch_modules import claim, input_names, returning_results

_AVERAGE_POOLS = {torch.nn.functional.avg_pool2d: 2, torch.nn.functional.avg_pool3d: 3}
_POOL_PARAMETERS = (
    "input",
    "kernel_size",
    "stride",
    "padding",
    "ceil_mode",
    "count_include_pad",
    "divisor_override",
)


def write_traced(
    module: Any, inputs: tuple[Any, ...], path: Path, *, mends: bool
) -> tuple[dict[str, list[str]], list[int]]:
    """Returns each submodule's layers, and the numbers of the inputs that the file takes."""
    import onnx

    names = input_names(len(inputs))
    batches = {name: {0: "batch"} for name, x in zip(names, inputs, strict=True) if x.ndim > 1}
    mode = _FaithfulTracing() if mends else contextlib.nullcontext()
    with warnings.catch_warnings(record=True) as caught, returning_results(module) as results, mode:
        warnings.simplefilter("always")
        torch.onnx.export(
            module,
            inputs,
            str(path),
            input_names=names,
            dynamic_axes=batches,
            dynamo=False,
            do_constant_folding=False,
        )
    model = onnx.load(path, load_external_data=False)
    layers = _name_layers(model.graph, results, {name for name, _ in module.named_modules()})
    # The exporter drops an input that is not used.
    used = [names.index(value.name) for value in model.graph.input]
    if any(issubclass(warning.category, torch.jit.TracerWarning) for warning in caught):
        # The number that the trace has kept may be the batch size.
        for value, i in zip(model.graph.input, used, strict=True):
            if inputs[i].shape[:1] == (1,):
                value.type.tensor_type.shape.dim[0].dim_value = 1
    for name, text in stated_files(module).items():
        model.metadata_props.add(key=name, value=text)
    onnx.save(model, path)
    return layers, used


class _FaithfulTracing(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Rewrites calls that the tracing exporter gets wrong without an error."""

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not torch.jit.is_tracing():
            return function(*args, **kwargs)
        if function is torch.Tensor.item and args[0].is_floating_point():
            return args[0].reshape(())
        if axes := _AVERAGE_POOLS.get(function):
            named = dict(zip(_POOL_PARAMETERS, args, strict=False)) | kwargs
            if divisor := named.pop("divisor_override", None):
                area = math.prod(np.broadcast_to(named["kernel_size"], axes).tolist())
                return function(**named | {"count_include_pad": True}) * (area / divisor)
        return function(*args, **kwargs)


def _name_layers(graph: Any, results: list[str], modules: set[str]) -> dict[str, list[str]]:
    """Turns the outputs that were added for `results` into inner layers of those names."""
    import onnx

    own = len(graph.output) - len(results)
    values = [output.name for output in graph.output[own:]]
    del graph.output[own:]
    del graph.value_info[:]
    copied = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Identity"}
    nodes = [node for node in graph.node if node.op_type != "Identity"]

    def source(value: str) -> str:
        while value in copied:
            value = copied[value]
        return value

    names_of = defaultdict(list)
    layers = defaultdict(list)
    taken = {value.name for value in [*graph.input, *graph.initializer]}
    for module, value in zip(results, values, strict=True):
        layers[module].append(claim(module, taken, modules))
        names_of[source(value)].append(layers[module][-1])
    for output in graph.output:
        if not names_of[source(output.name)]:
            names_of[source(output.name)].append(claim("output", taken, modules))

    # A value takes its innermost module's name. The modules around that one become copies of it.
    renamed = {value.name: value.name for value in [*graph.input, *graph.initializer]} | {"": ""}
    for value in (value for node in nodes for value in node.output if value):
        names = names_of[value]
        renamed[value] = names.pop(0) if names else claim(value, taken, modules)
    renamed |= {value: renamed[source(value)] for value in copied}

    def copies(values: Any) -> list[Any]:
        pairs = ((renamed[value], name) for value in values for name in names_of[value])
        return [onnx.helper.make_node("Identity", [value], [name]) for value, name in pairs]

    ordered = copies(value.name for value in graph.input)
    for node in nodes:
        ordered += [node, *copies(node.output)]
    for node in nodes:
        _rename(node, renamed)
    for output in graph.output:
        output.name = renamed[output.name]
    del graph.node[:]
    graph.node.extend(ordered)
    return layers


def _rename(node: Any, renamed: Mapping[str, str]) -> None:
    for values in (node.input, node.output):
        values[:] = [renamed.get(value, value) for value in values]
    # A branch reads values from the graph around it.
    for attribute in node.attribute:
        for inner in attribute.g.node:
            _rename(inner, renamed)
