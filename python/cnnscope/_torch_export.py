"""Writes a PyTorch module as a .pt2 file, with torch.export.

A file says which module each node is in, but not what a module returns. So a node is added as a
mark wherever one does, and `cnnscope.json` in the archive names the marks.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ._stated import stated_files
from ._torch_modules import claim, input_names, tensors, watching

_MARK = torch.ops.aten.alias_copy.default
_LEAST_VERSION = "2.9"


def write_exported(
    module: Any, inputs: tuple[Any, ...], path: Path, *, open_axes: Sequence[int] = ()
) -> tuple[dict[str, list[str]], list[int]]:
    """Returns each submodule's layers, and the numbers of the inputs that the file takes."""
    if torch.__version__ < _LEAST_VERSION:  # PyTorch's version compares as a version.
        raise RuntimeError(f"that takes PyTorch {_LEAST_VERSION} or later")
    shapes = torch.export.ShapesCollection()
    if 0 in open_axes:  # An extent of 1 is never left open.
        inputs = tuple(torch.cat([x, x]) if x.ndim > 1 and len(x) == 1 else x for x in inputs)
    for x in inputs:
        if x.ndim > 1 and open_axes:
            shapes[x] = dict.fromkeys(open_axes, torch.export.Dim.DYNAMIC)
    with watching(module, _MARK, _with_keys) as results:
        program = torch.export.export(
            module, inputs, dynamic_shapes=shapes if open_axes else None, strict=False
        )

    names = input_names(len(inputs))
    taken, modules = set(names), {name for name, _ in module.named_modules()}
    marks: dict[str, str] = {}
    layers = defaultdict(list)
    nodes = list(_nodes(program.graph_module))
    for node, name in zip((node for node in nodes if node.target is _MARK), results, strict=True):
        layers[name].append(marks.setdefault(node.name, claim(name, taken, modules)))
    # These hold this machine's paths, and the example would be pickled.
    for node in nodes:
        node.meta.pop("stack_trace", None)
        node.meta.pop("from_node", None)
    program.example_inputs = None
    stated = {"cnnscope.json": json.dumps({"inputs": names, "results": marks})}
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files=stated | stated_files(module))
    return layers, list(range(len(inputs)))


def _with_keys(output: object, _kept: object) -> tuple[Any, ...]:
    """The output in containers that torch.export knows."""
    return tuple({key: x} if key else x for key, x in tensors(output))


def _nodes(graph_module: Any) -> Any:
    """In the order in which they run, with those inside `no_grad` and `autocast` blocks."""
    for node in graph_module.graph.nodes:
        body = getattr(graph_module, node.target, None) if node.op == "get_attr" else None
        yield from _nodes(body) if hasattr(body, "graph") else [node]
