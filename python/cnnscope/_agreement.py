"""Finds the first layer at which a snapshot differs from the live model that it was made from."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Of a layer's peak. Another slope or divisor is far above it, and a GPU's rounding below.
_TOLERANCE = 5e-3
# Rounding errors grow from layer to layer, but not by this much in one.
_JUMP = 100
# What is left of a sum that should be zero.
_NOISE = 1e-5
_HALF_PRECISION = 1e-3
_SAMPLES = 4096


class Sample:
    """A few of a layer's values, so that a whole model's are never held twice."""

    def __init__(self, values: NDArray[Any], is_half: bool = False) -> None:
        self.shape = values.shape
        self.is_half = is_half or "float16" in values.dtype.name
        flat = values.reshape(-1)
        if flat.size > _SAMPLES:
            flat = flat[np.random.default_rng(0).integers(0, flat.size, _SAMPLES)]
        self.values = flat.astype(np.float64)

    def error(self, other: "Sample") -> float:
        """As a share of the peak. One value in 100 may fall the other side of a tie or a step."""
        if self.shape != other.shape:
            return np.inf
        known = np.isfinite(self.values)
        if not known.any():
            return 0.0
        errors = np.nan_to_num(np.abs(self.values[known] - other.values[known]), nan=np.inf)
        error = np.sort(errors)[errors.size * 99 // 100]
        return float(error) / max(float(np.abs(self.values[known]).max()), _NOISE / _TOLERANCE)


# Runs the live model, and gives its layers under the snapshot's names.
LiveRun: TypeAlias = Callable[[], Mapping[str, Sample]]


def first_difference(
    layers: Mapping[str, NDArray[Any]], run_live: LiveRun, replaced: Iterable[str]
) -> str | None:
    """Words on the first of `layers` that the live model computes differently, if there is one."""
    live, names = run_live(), list(layers)
    drift = _HALF_PRECISION if any(sample.is_half for sample in live.values()) else 0.0
    for place, name in enumerate(names):
        if name not in live:
            continue
        want, got = live[name], Sample(layers[name])
        error = want.error(got)
        if error <= max(_TOLERANCE, _JUMP * drift):
            drift = max(drift, error)
            continue
        # Nothing can be said past a stand-in, or past a layer that draws random numbers.
        if set(replaced) - set(names[place + 1 :]) or want.error(run_live()[name]) > _TOLERANCE:
            return None
        if want.shape != got.shape:
            return f"layer '{name}' gives shape {want.shape}, and {got.shape} once exported"
        return f"layer '{name}' gives other values once exported"
    return None
