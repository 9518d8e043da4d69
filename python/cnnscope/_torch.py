"""Exports a PyTorch module to ONNX, with each submodule's result under that submodule's name.

The exporters' own names cannot be trusted for this: they fold a normalisation into the convolution
before it, and keep the convolution's name. So each result is exported as one more output, which
pins its value, and is afterwards turned back into an inner layer.
"""

import contextlib
import dataclasses
import functools
import importlib.util
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ._agreement import Sample
from ._core import Error, UsageError
from ._stated import stated_files

_HALVES = (torch.float16, torch.bfloat16)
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


class LiveTorch:
    """Exports and runs a module as it is in evaluation mode, and leaves it as it was."""

    advice = (
        "PyTorch's export keeps the example's value wherever `forward` turns a tensor into a "
        "Python number or branches on one. Keep such values as tensors"
    )

    def __init__(self, module: Any, example: object) -> None:
        self._module = _unwrapped(module)
        self._name = type(self._module).__name__
        self.file = f"{self._name}.onnx"
        if example is None:
            raise UsageError(
                f"{self._name}: a PyTorch module needs an example input: "
                "cnnscope.load(module, torch.zeros(1, 3, 224, 224))"
            )
        if importlib.util.find_spec("onnx") is None:
            raise Error(
                f"{self._name}: PyTorch's export needs the onnx package. Run: pip install onnx"
            )
        given = example if isinstance(example, tuple | list) else [example]
        self._examples = [torch.as_tensor(value).detach() for value in given]
        # Of the last export. By module, the layers of its results; "" is the whole model.
        self._layers: dict[str, list[str]] = {}
        self._used_inputs: list[int] = []

    def writers(self) -> list[Callable[[Path], None]]:
        modes = (contextlib.nullcontext(), _FaithfulTracing())
        return [functools.partial(self._write, mode=mode) for mode in modes]

    def probe(self, snapshot: object) -> list[NDArray[Any]]:
        """Other values than the example's, which the export may hold, but within their range."""
        random = np.random.default_rng(0)
        inputs = []
        for i in self._used_inputs:
            x = _to_numpy(self._examples[i])
            if self._examples[i].is_floating_point() and x.ndim > 1:
                low, span = x.min(), np.ptp(x) or 1
                x = (low + span * random.uniform(0.1, 0.8, x.shape)).astype(np.float32)
            inputs.append(x)
        return inputs

    def run(self, inputs: Sequence[NDArray[Any]], outputs: object) -> Mapping[str, Sample]:
        given = [x.clone() for x in self._examples]
        for i, x in zip(self._used_inputs, inputs, strict=True):
            given[i].copy_(torch.tensor(x))
        with _bare(self._module), _returning_results(self._module) as results, torch.no_grad():
            values = list(_tensors(self._module(*given)))
        by_module = defaultdict(list)
        for module, value in zip(
            [""] * (len(values) - len(results)) + results, values, strict=True
        ):
            by_module[module].append(Sample(_to_numpy(value), value.dtype in _HALVES))
        return {
            layer: sample
            for module, layers in self._layers.items()
            for layer, sample in zip(layers, by_module[module], strict=False)
        }

    def _write(self, path: Path, mode: Any) -> None:
        import onnx

        inputs = tuple(x.clone() for x in self._examples)
        names = ["input"] if len(inputs) == 1 else [f"input_{i}" for i in range(len(inputs))]
        with _bare(self._module), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            modules = {name for name, _ in self._module.named_modules()}
            try:
                results = _export(self._module, inputs, names, path, mode)
            except Exception as error:
                cause = str(error).strip().partition("\n")[0]
                raise Error(
                    f"{self._name}: PyTorch cannot export it with this example: {cause}"
                ) from error
        model = onnx.load(path, load_external_data=False)
        self._layers = _name_layers(model.graph, results, modules)
        # The exporter drops an input that is not used.
        self._used_inputs = [names.index(value.name) for value in model.graph.input]
        if any(issubclass(warning.category, torch.jit.TracerWarning) for warning in caught):
            # The number that the trace has kept may be the batch size.
            for value, i in zip(model.graph.input, self._used_inputs, strict=True):
                if inputs[i].shape[:1] == (1,):
                    value.type.tensor_type.shape.dim[0].dim_value = 1
        for name, text in stated_files(self._module).items():
            model.metadata_props.add(key=name, value=text)
        onnx.save(model, path)


def _to_numpy(tensor: Any) -> NDArray[Any]:
    return np.asarray((tensor.float() if tensor.dtype in _HALVES else tensor).cpu())


def _unwrapped(module: Any) -> Any:
    """The module inside torch.compile's and DataParallel's wrappers, which cannot be traced."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    return _unwrapped(module._orig_mod) if "_orig_mod" in module._modules else module


@contextlib.contextmanager
def _bare(module: Any) -> Iterator[None]:
    """Puts `module` in evaluation mode, with none of its parts wrapped or compiled."""
    with contextlib.ExitStack() as undo:
        for part in list(module.modules()):
            undo.callback(setattr, part, "training", part.training)
            if compiled := getattr(part, "_compiled_call_impl", None):  # From Module.compile().
                undo.callback(setattr, part, "_compiled_call_impl", compiled)
                part._compiled_call_impl = None
            for name, child in list(part.named_children()):
                if _unwrapped(child) is not child:
                    undo.callback(setattr, part, name, child)
                    setattr(part, name, _unwrapped(child))
        module.eval()
        yield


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


def _export(
    module: Any, inputs: tuple[Any, ...], names: list[str], path: Path, mode: Any
) -> list[str]:
    """Returns the submodule's name for each of the outputs that were added at the end."""
    export = functools.partial(torch.onnx.export, module, inputs, str(path), input_names=names)
    batches = {name: {0: "batch"} for name, x in zip(names, inputs, strict=True) if x.ndim > 1}
    with _returning_results(module) as results:
        try:
            # Tracing takes a tenth of the time, but knows fewer operators.
            with mode:
                export(dynamo=False, do_constant_folding=False, dynamic_axes=batches)
        except RuntimeError as error:
            calls_compiled_code = "dynamo-optimized" in str(error)
            if (
                not isinstance(error, torch.onnx.errors.OnnxExporterError)
                and not calls_compiled_code
            ):
                raise
            export(dynamo=True, verbose=False)
    return results


def _tensors(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)
    elif dataclasses.is_dataclass(value):
        yield from _tensors([getattr(value, field.name) for field in dataclasses.fields(value)])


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


def _name_layers(graph: Any, results: list[str], modules: set[str]) -> dict[str, list[str]]:
    """Turns the outputs that were added for `results` into inner layers of those names.

    Returns each module's layers, with the graph's own outputs under "".
    """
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
        layers[module].append(_claim(module, taken, modules))
        names_of[source(value)].append(layers[module][-1])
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
    return {**layers, "": [output.name for output in graph.output]}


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
