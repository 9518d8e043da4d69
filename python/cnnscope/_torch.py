"""Exports and runs a live PyTorch module as it is in evaluation mode, and leaves it as it was."""

import functools
import importlib.util
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ._agreement import Sample
from ._core import Error, UsageError
from ._quiet import failing_as
from ._stated import stated_shapes
from ._torch_export import write_exported
from ._torch_modules import bare, returning_results, tensors, unwrapped
from ._torch_tracer import write_traced

_HALVES = (torch.float16, torch.bfloat16)


class LiveTorch:
    advice = (
        "PyTorch's export keeps the example's value wherever `forward` turns a tensor into a "
        "Python number or branches on one. Keep such values as tensors"
    )
    writers_differ_in_reach = True

    def __init__(self, module: Any, example: object, name: str, traces: bool) -> None:
        self._module = unwrapped(module)
        self._name = name or type(self._module).__name__
        self._traces = traces and importlib.util.find_spec("onnx") is not None
        # Examples to try, each with the axes to leave open.
        self._attempts: list[tuple[list[Any], tuple[int, ...]]]
        if example is not None:
            given = example if isinstance(example, tuple | list) else [example]
            examples = [torch.as_tensor(value).detach() for value in given]
            self._attempts = [(examples, (0,)), (examples, ())]
        elif shapes := stated_shapes(self._module):
            like = next(self._module.parameters())
            self._attempts = [([like.new_zeros(shape)], axes) for shape, axes in shapes]
        else:
            raise UsageError(
                f"{self._name}: a PyTorch module needs an example input: "
                "cnnscope.load(module, torch.zeros(1, 3, 224, 224))"
            )
        # Of the last export.
        self._examples: list[Any] = []
        self._layers: dict[str, list[str]] = {}
        self._used_inputs: list[int] = []

    def writers(self) -> list[tuple[str, Callable[[Path], None]]]:
        ways = [
            ("pt2", examples, functools.partial(write_exported, open_axes=axes))
            for examples, axes in self._attempts
            if not isinstance(self._module, torch.jit.ScriptModule)
        ]
        for mends in (False, True) if self._traces else ():
            ways.append(
                ("onnx", self._attempts[-1][0], functools.partial(write_traced, mends=mends))
            )
        if not ways:
            raise Error(
                f"{self._name}: TorchScript can only be exported to ONNX. Run `pip install onnx`, "
                "and give it to cnnscope.load"
            )
        return [
            (f"{self._name}.{suffix}", functools.partial(self._write, write, examples))
            for suffix, examples, write in ways
        ]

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

    def run(self, inputs: Sequence[NDArray[Any]], outputs: Sequence[str]) -> Mapping[str, Sample]:
        given = [x.clone() for x in self._examples]
        for i, x in zip(self._used_inputs, inputs, strict=True):
            given[i].copy_(torch.tensor(x))
        with bare(self._module), returning_results(self._module) as results, torch.no_grad():
            values = [x for _, x in tensors(self._module(*given))]
        by_module = defaultdict(list)
        own = len(values) - len(results)
        for module, value in zip([""] * own + results, values, strict=True):
            by_module[module].append(Sample(_to_numpy(value), value.dtype in _HALVES))
        # With an output skipped, the others' places are not known.
        layers_of = self._layers | {"": list(outputs) if len(outputs) == own else []}
        return {
            layer: sample
            for module, layers in layers_of.items()
            for layer, sample in zip(layers, by_module[module], strict=False)
        }

    def _write(self, write: Callable[..., Any], examples: list[Any], path: Path) -> None:
        self._examples = examples
        inputs = tuple(x.clone() for x in examples)
        problem = f"{self._name}: PyTorch cannot export it with this example"
        with failing_as(problem), bare(self._module):
            self._layers, self._used_inputs = write(self._module, inputs, path)


def _to_numpy(tensor: Any) -> NDArray[Any]:
    return np.asarray((tensor.float() if tensor.dtype in _HALVES else tensor).cpu())
