"""Turns what a caller passes into the core's inputs and options."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _core

FilePath: TypeAlias = str | os.PathLike[str]
OneInput: TypeAlias = FilePath | NDArray[Any]
Inputs: TypeAlias = OneInput | Sequence[OneInput] | Mapping[str, OneInput]


class RunOptions(TypedDict, total=False):
    """How pictures become the model's input, and how many threads to use."""

    preprocess: str
    mean: float | Sequence[float]
    std: float | Sequence[float]
    bgr: bool
    size: Sequence[int]
    resize: str
    threads: int


def core_inputs(inputs: Inputs) -> list[_core.Input]:
    if isinstance(inputs, Mapping):
        return [_core_input(value, name) for name, value in inputs.items()]
    if isinstance(inputs, Sequence) and not isinstance(inputs, str):
        return [_core_input(value, "") for value in inputs]
    return [_core_input(inputs, "")]


def _core_input(value: OneInput, name: str) -> _core.Input:
    if isinstance(value, str | os.PathLike):
        return _core.Input.file(value, name)
    return _core.Input.array(float_array(value), name)


def float_array(values: object) -> NDArray[np.float32]:
    """The values as a dense, aligned float32 array, copied only if they are not that already."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise _core.UsageError(f"expected an array of real numbers, not of {array.dtype}")
    dense = array.astype(np.float32, order="C", copy=False)
    return dense if dense.flags.aligned else dense.copy()


def core_options(options: RunOptions) -> _core.RunOptions:
    if unknown := options.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return _core.RunOptions(
        options.get("preprocess", "auto"),
        _numbers(options.get("mean", ())),
        _numbers(options.get("std", ())),
        options.get("bgr", False),
        options.get("size", ()),
        options.get("resize", "bilinear"),
        options.get("threads", 0),
    )


def _numbers(values: float | Sequence[float]) -> Sequence[float]:
    return [values] if isinstance(values, int | float) else [float(value) for value in values]
