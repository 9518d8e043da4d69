"""Turns what a caller passes into the core's inputs and options."""

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._picture import Picture, is_pillow_image


class PillowImage(Protocol):
    """Names Pillow's images for type checkers, without needing Pillow."""

    def getbands(self) -> tuple[str, ...]: ...


FilePath: TypeAlias = str | os.PathLike[str]
OneInput: TypeAlias = FilePath | PillowImage | Picture | ArrayLike
Inputs: TypeAlias = OneInput | Sequence[OneInput] | Mapping[str, OneInput | Sequence[OneInput]]


class RunOptions(TypedDict, total=False):
    """How pictures become the model's input, what to change, and how many threads to use."""

    preprocess: str
    mean: float | Sequence[float]
    std: float | Sequence[float]
    rgb: bool
    bgr: bool
    size: Sequence[int]
    fit: str
    crop_fraction: float
    resize: str
    window: Sequence[float]
    as_stored: bool
    task: str
    zero: str | Mapping[str, int | Iterable[int] | None]
    values: Mapping[str, ArrayLike]
    mask: Sequence[float] | Sequence[Sequence[float]]
    threads: int


def core_inputs(inputs: Inputs) -> list[_core.Input]:
    if isinstance(inputs, np.ndarray):  # Asking the abstract classes takes microseconds.
        return [_core.Input.array(inputs, "", inputs.dtype == np.uint8)]
    if isinstance(inputs, Mapping):
        return [_core_input(item, name) for name, batch in inputs.items() for item in _items(batch)]
    return [_core_input(item, "") for item in _items(inputs)]


def _items(value: object) -> Sequence[object]:
    if not isinstance(value, Sequence) or isinstance(value, str | bytes):
        return [value]
    # A list of numbers is one array.
    return [value] if value and isinstance(value[0], numbers.Number) else value


def _is_path_or_picture(value: object) -> bool:
    return isinstance(value, str | os.PathLike | Picture) or is_pillow_image(value)


def _core_input(value: Any, name: str) -> _core.Input:
    if isinstance(value, str | os.PathLike):
        return _core.Input.file(value, name)
    if is_pillow_image(value):
        value = Picture(value)
    if isinstance(value, Picture):
        return _core.Input.picture(value.pixels, name, value._changes)
    if isinstance(value, Sequence) and any(map(_is_path_or_picture, value)):
        raise _core.UsageError(
            "a list inside a list is ambiguous. Give batches by input: {'name': [a, b], ...}"
        )
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    # NumPy, PyTorch, TensorFlow and JAX each have a type of this name.
    return _core.Input.array(value, name, "uint8" in str(getattr(value, "dtype", "")))


def core_options(options: RunOptions) -> _core.RunOptions:
    if unknown := options.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    picture = _core.PictureOptions()
    for name, value in options.items():
        if name == "mask":
            picture.mask = _boxes(value)
        elif name not in ("threads", "task", "zero", "values"):
            setattr(picture, name, _numbers(value) if name in ("mean", "std", "window") else value)
    run = _core.RunOptions(picture, options.get("threads", 0))
    run.task = options.get("task", "")
    zero = options.get("zero", {})
    run.zero = {zero: []} if isinstance(zero, str) else _channels(zero)
    for layer, values in options.get("values", {}).items():
        run.set_values(layer, values)
    return run


def _channels(zero: Mapping[str, Any]) -> dict[str, list[int]]:
    """None is all of a layer's channels, and an empty list none of them."""
    chosen = {
        layer: None
        if each is None
        else np.ravel([*each] if isinstance(each, Iterable) else each).tolist()
        for layer, each in zero.items()
    }
    return {layer: each or [] for layer, each in chosen.items() if each != []}


def _boxes(mask: Any) -> list[list[float]]:
    boxes = np.asarray(mask, float)
    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (4,)):
        raise _core.UsageError("`mask` is (x0, y0, x1, y1), or a list of those")
    return [list(box) for box in boxes.reshape(-1, 4)]


def _numbers(values: Any) -> list[float]:
    return [float(value) for value in ([values] if isinstance(values, numbers.Real) else values)]
