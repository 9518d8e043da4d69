"""Exports a PyTorch module to ONNX, with each submodule's result under that submodule's name.

The exporters' own names cannot be trusted for this: they fold a normalisation into the convolution
before it, and keep the convolution's name. So each result is exported as one more output, which
pins its value, and is afterwards turned back into an inner layer.
"""

import contextlib
import functools
import importlib.util
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from ._core import Error, UsageError


def export_onnx(module: Any, example: object, path: Path) -> None:
    """Writes `module`, as it is in evaluation mode, and leaves it as it was."""
    name = type(module).__name__
    if example is None:
        raise UsageError(
            f"{name}: a PyTorch module needs an example input: "
            "cnnscope.load(module, torch.zeros(1, 3, 224, 224))"
        )
    if importlib.util.find_spec("onnx") is None:
        raise Error(f"{name}: PyTorch's export needs the onnx package. Run: pip install onnx")
    import onnx

    given = example if isinstance(example, tuple | list) else [example]
    inputs = tuple(torch.as_tensor(value).detach().clone() for value in given)
    with _evaluating(module):
        try:
            results = _export(module, inputs, path)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise Error(f"{name}: PyTorch cannot export it with this example: {cause}") from error
    model = onnx.load(path, load_external_data=False)
    _name_layers(model.graph, results, {name for name, _ in module.named_modules()})
    onnx.save(model, path)


@contextlib.contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def _export(module: Any, inputs: tuple[Any, ...], path: Path) -> list[str]:
    """Returns the submodule's name for each of the outputs that were added at the end."""
    names = ["input"] if len(inputs) == 1 else [f"input_{i}" for i in range(len(inputs))]
    export = functools.partial(torch.onnx.export, module, inputs, str(path), input_names=names)
    batches = {name: {0: "batch"} for name, x in zip(names, inputs, strict=True) if x.ndim > 1}
    with _returning_results(module) as results, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            # Tracing takes a tenth of the time, but knows fewer operators.
            export(dynamo=False, do_constant_folding=False, dynamic_axes=batches)
        except torch.onnx.errors.OnnxExporterError:
            export(dynamo=True, verbose=False)
    return results


def _tensors(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


@contextlib.contextmanager
def _returning_results(module: Any) -> Iterator[list[str]]:
    """Makes `module` return its submodules' results too, and gives the list of their names."""
    names: list[str] = []
    results: list[tuple[str, Any]] = []

    def keep(name: str, _module: object, _inputs: object, output: object) -> None:
        # A copy, because the next layer may work in place.
        results.extend((name, x.clone()) for x in _tensors(output) if x.is_floating_point())

    def append(_module: object, _inputs: object, output: object) -> tuple[Any, ...]:
        names[:] = [name for name, _ in results]
        return (*_tensors(output), *(value for _, value in results))

    with contextlib.ExitStack() as hooks:
        # Compiled TorchScript takes no hooks, so its layers keep the exporter's names.
        if not isinstance(module, torch.jit.ScriptModule):
            hooks.enter_context(module.register_forward_pre_hook(lambda *_: results.clear()))
            for name, part in module.named_modules():
                if not isinstance(part, torch.jit.ScriptModule):
                    hook = functools.partial(keep, name) if name else append
                    hooks.enter_context(part.register_forward_hook(hook))
        yield names


def _name_layers(graph: Any, results: list[str], modules: set[str]) -> None:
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
    taken = {value.name for value in [*graph.input, *graph.initializer]}
    for module, value in zip(results, values, strict=True):
        names_of[source(value)].append(_claim(module, taken, modules))
    for output in graph.output:
        if not names_of[source(output.name)]:
            names_of[source(output.name)].append(_claim("output", taken, modules))

    # A value takes its innermost module's name. The modules around that one become copies of it.
    renamed = {value.name: value.name for value in [*graph.input, *graph.initializer]} | {"": ""}
    for value in (value for node in nodes for value in node.output if value):
        names = names_of[value]
        renamed[value] = names.pop(0) if names else _claim(value, taken, modules)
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


def _claim(name: str, taken: set[str], modules: set[str]) -> str:
    """`name`, or for a module's later results `name_1`, `name_2` and so on."""
    numbered = (f"{name}_{number}" for number in itertools.count(1))
    if name in taken:
        name = next(free for free in numbered if free not in taken and free not in modules)
    taken.add(name)
    return name


def _rename(node: Any, renamed: Mapping[str, str]) -> None:
    for values in (node.input, node.output):
        values[:] = [renamed.get(value, value) for value in values]
    # A branch reads values from the graph around it.
    for attribute in node.attribute:
        for inner in attribute.g.node:
            _rename(inner, renamed)
