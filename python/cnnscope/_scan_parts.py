"""The parts of a scan's result."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._drawing import Drawing


@dataclass(frozen=True, eq=False, repr=False)
class ScannedLayer:
    """One layer of a scan. Every array's first axis is the channel.

    The statistics are of the finite values at all positions of all pictures. `sparsity` is the
    share that are exactly zero. `class_means` has a column for each of the scan's `classes`, and
    `best_class` is a place among them, or -1. The `top_` arrays are best first. `top_pictures` are
    places in the scan's `pictures`, and -1 where there were too few.
    """

    name: str
    type: str
    extents: tuple[int, ...]
    field: tuple[int, ...]
    mean: NDArray[np.float64]
    variance: NDArray[np.float64]
    sparsity: NDArray[np.float64]
    lowest: NDArray[np.float32]
    highest: NDArray[np.float32]
    fires: NDArray[np.bool_]
    dead: NDArray[np.bool_]
    class_means: NDArray[np.float64]
    best_class: NDArray[np.int64]
    selectivity: NDArray[np.float64]
    top_values: NDArray[np.float32]
    top_pictures: NDArray[np.int32]
    top_positions: NDArray[np.int64]

    def __repr__(self) -> str:
        return (
            f"<cnnscope.ScannedLayer {self.name!r}: {len(self.mean)} channels, "
            f"{self.dead.sum()} dead>"
        )


@dataclass(frozen=True)
class Finding:
    """Something worth a look. `kind` is shortcut, dead, constant, duplicate, non_finite or
    normalization.

    By layer, `channels` are those concerned and `details` a few words on them. For duplicates,
    `originals` are the earlier channels that they repeat. For a shortcut, `advice` says what was
    measured, and `mask` and `channels` are ready for the options `mask` and `zero`.
    """

    kind: str
    text: str
    channels: dict[str, list[int]] = field(repr=False)
    originals: dict[str, list[int]] = field(repr=False)
    details: dict[str, str] = field(repr=False)
    advice: list[str] = field(default_factory=list, repr=False)
    mask: tuple[int, ...] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ScanPrediction:
    """A classifier's prediction for one picture of a scan.

    A class goes by its folder's name, or else its label or number. `index` is the model's number
    for that class, and -1 where the scores are not finite. `correct` is None where the picture's
    folder is matched to no class.
    """

    picture: Path
    true_class: str | None
    predicted_class: str
    probability: float
    index: int
    correct: bool | None


@dataclass(frozen=True, eq=False)
class Hit:
    """A channel's highest value in one picture.

    `box` crops the picture, at the scan's size, to the receptive field: in a deep layer, to the
    part that holds most of the projection. `patch` is that crop from 0 to 255, and `projection` the
    unit's projection onto it. Both are (height, width, channels).
    """

    value: float
    picture: Path
    at: tuple[int, ...]
    box: tuple[slice, ...]
    patch: NDArray[np.float32] = field(repr=False)
    projection: NDArray[np.float32] | None = field(repr=False)


class ScanSheet(Drawing[_core.Figure]):
    """Channels' best patches and projections, or the mistakes. It shows itself in a notebook."""
