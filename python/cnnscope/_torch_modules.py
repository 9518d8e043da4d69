"""What both ways of exporting need of a PyTorch module: its plain form, and its parts' results."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch


def unwrapped(module: Any) -> Any:
    """The module inside torch.compile's and DataParallel's wrappers, which cannot be traced."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module._orig_mod) if "_orig_mod" in module._modules else module


@contextlib.contextmanager
def bare(module: Any) -> Iterator[None]:
    """Puts `module` in evaluation mode, with none of its parts wrapped or compiled."""
    with contextlib.ExitStack() as undo:
        for part in list(module.modules()):
            undo.callback(setattr, part, "training", part.training)
            if compiled := getattr(part, "_compiled_call_impl", None):  # From Module.compile().
                undo.callback(setattr, part, "_compiled_call_impl", compiled)
                part._compiled_call_impl = None
            for name, child in list(part.named_children()):
                if unwrapped(child) is not child:
                    undo.callback(setattr, part, name, child)
                    setattr(part, name, unwrapped(child))
        if hasattr(torch.compiler, "set_stance"):  # For compiled functions, from PyTorch 2.6 on.
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        module.eval()
        yield


def tensors(value: object, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor in `value`, under the keys that lead to it. A bare tuple's items have none."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, torch.Tensor):
        yield key, value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from tensors(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, tuple | list):
        for number, item in enumerate(value):
            yield from tensors(item, key and f"{key}.{number}")


@contextlib.contextmanager
def watching(
    module: Any, keep: Callable[[Any], Any], finish: Callable[[Any, list[Any]], Any]
) -> Iterator[list[str]]:
    """Passes each result of a submodule to `keep`, and gives the list of those submodules' names.

    `module` returns what `finish` makes of its own output and of all that was kept.
    """
    names: list[str] = []
    kept: list[Any] = []

    def on_start(*_: object) -> None:
        names.clear()
        kept.clear()

    def on_result(name: str, _module: object, _inputs: object, output: object) -> Any:
        if not name:
            return finish(output, kept)
        for _, x in tensors(output):
            if x.is_floating_point():
                names.append(name)
                kept.append(keep(x))

    with contextlib.ExitStack() as hooks:
        # Compiled TorchScript takes no hooks, so its layers keep the exporter's names.
        if not isinstance(module, torch.jit.ScriptModule):
            hooks.enter_context(module.register_forward_pre_hook(on_start))
            for name, part in module.named_modules():
                if not isinstance(part, torch.jit.ScriptModule):
                    hooks.enter_context(
                        part.register_forward_hook(functools.partial(on_result, name))
                    )
        yield names


def returning_results(module: Any) -> contextlib.AbstractContextManager[list[str]]:
    """Makes `module` return copies of its submodules' results too, after its own."""
    return watching(
        module, torch.clone, lambda output, kept: (*(x for _, x in tensors(output)), *kept)
    )


def input_names(count: int) -> list[str]:
    return ["input"] if count == 1 else [f"input_{i}" for i in range(count)]


def claim(name: str, taken: set[str], modules: set[str]) -> str:
    """`name`, or for a module's later results `name_1`, `name_2` and so on."""
    numbered = (f"{name}_{number}" for number in itertools.count(1))
    if name in taken:
        name = next(free for free in numbered if free not in taken and free not in modules)
    taken.add(name)
    return name
