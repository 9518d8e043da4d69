"""Explanations, inversions and kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._drawing import Drawing
from ._notes import texts

Core = TypeVar("Core", "_core.Explanation", "_core.Inversion", "_core.Filters")


class _Result(Drawing[Core]):
    @property
    def values(self) -> NDArray[np.float32]:
        """The numbers, unscaled and read-only, as `save` writes them to a .npy file."""
        array = self._core.array()
        array.flags.writeable = False
        return array


@dataclass(frozen=True)
class Unit:
    """One value of a layer. `field` crops the input's spatial axes to its receptive field."""

    channel: int | None
    at: tuple[int, ...]
    activation: float
    field: tuple[slice, ...]


def _slices(region: _core.Region) -> tuple[slice, ...]:
    return tuple(slice(a, a + n) for a, n in zip(region.first, region.size, strict=True))


class Explanation(_Result[_core.Explanation]):
    """The result of `Model.explain`. It shows itself in a notebook.

    `values` has the shape of the model's input. For a CAM it is (batch, the layer's positions), and
    for attention it is (batch, heads, positions). The results for several channels are stacked
    along a new first axis.
    """

    @property
    def method(self) -> str:
        """The method that made it, such as "gradcam"."""
        return self._core.method

    @property
    def layer(self) -> str:
        """The layer whose channels are explained, or that the CAM was made from."""
        return self._core.layer

    @property
    def module(self) -> str:
        """The path of that layer's module where the file has one, and else its name."""
        return self._core.module or self.layer

    @property
    def heat(self) -> NDArray[np.float32]:
        """The heat map, from 0 to 1 and at the picture's own size."""
        return self._core.heat()

    @property
    def confidence(self) -> float | None:
        """The class's probability, the box's score or the embeddings' cosine similarity."""
        return self._core.confidence

    @property
    def score(self) -> _core.Faithfulness | None:
        """With `score=True`: the deletion and insertion scores, and those of random maps."""
        return self._core.score

    @property
    def box(self) -> tuple[float, ...] | None:
        """The box, region or place that is explained, as x0, y0, x1 and y1 in the picture."""
        return None if self._core.box is None else tuple(self._core.box)

    @property
    def target(self) -> str:
        """What is explained, in words."""
        return self._core.target

    @property
    def class_index(self) -> int | None:
        """The class that is explained, or None for a channel."""
        return self._core.class_index

    @property
    def units(self) -> list[Unit]:
        """The channels and positions that are explained.

        For the method "channels" they are those that matter most, and `activation` is how much the
        target drops without each.
        """
        return [
            Unit(None if u.channel < 0 else u.channel, tuple(u.at), u.activation, _slices(u.field))
            for u in self._core.units
        ]

    @property
    def effective_field(self) -> tuple[slice, ...]:
        """For the method "field": the box that holds 95% of the squared gradient on each axis."""
        return _slices(self._core.effective_field)

    @property
    def all_zero(self) -> bool:
        """Whether every value is zero. `notes` then says so."""
        return self._core.all_zero

    @property
    def preprocessing(self) -> _core.Preprocessing:
        """How the picture was scaled, and why."""
        return self._core.preprocessing

    @property
    def notes(self) -> list[str]:
        """What was chosen, and anything odd about the result."""
        chosen = self.preprocessing
        guess = [f"preprocessing: {chosen}"] if chosen.guessed or chosen.order_guessed else []
        return texts(self._core.notes) + guess

    def __repr__(self) -> str:
        return f"<cnnscope.Explanation by {self.method}; {'; '.join(self.notes)}>"


class Comparison(Drawing[_core.Figure], Sequence[Explanation]):
    """Several explanations, ordered by picture, class and method. They are drawn as one figure."""

    def __init__(self, pictures: list[_core.Comparison], threads: int = 0) -> None:
        super().__init__(_core.draw_comparison(pictures, threads), threads)
        self._all = [Explanation(each, threads) for one in pictures for each in one.explanations]

    def __getitem__(self, index: Any) -> Any:
        return self._all[index]

    def __len__(self) -> int:
        return len(self._all)

    def __repr__(self) -> str:
        return f"<cnnscope.Comparison of {len(self)} explanations>"


class Inversion(_Result[_core.Inversion]):
    """Made by `Model.invert`. It shows itself in a notebook.

    `values` has the shape of the model's input. Several layers are stacked along a new first axis.
    """

    @property
    def layers(self) -> list[_core.Reconstruction]:
        """For each layer: its `psnr`, its `feature_error` and whether it was `deconvolved`."""
        return self._core.layers

    def __repr__(self) -> str:
        return f"<cnnscope.Inversion; {'; '.join(map(repr, self.layers))}>"


class Filters(_Result[_core.Filters]):
    """Made by `Model.filters`. It shows itself in a notebook.

    `values` is the kernel as (spatial..., inputs of one filter, filters).
    """

    @property
    def layer(self) -> str:
        """The layer whose kernel this is."""
        return self._core.layer

    def __repr__(self) -> str:
        return f"<cnnscope.Filters of {self.layer!r}: {self.values.shape}>"
