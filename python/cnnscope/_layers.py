"""The result of running a model."""

import operator
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._notes import texts
from ._sheet import Sheet


class Layers(Mapping[str, NDArray[Any]]):
    """Each layer's values by name, in the model's order.

    The arrays are in the model's own axis order, with the batch axis, and are not copies. They are
    read-only, because layers that only rename or reshape values share their memory.
    """

    def __init__(self, job: _core.Job, patterns: Sequence[str]) -> None:
        self._job = job
        self._patterns = patterns
        self._values = job.run(patterns)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._layer(name).array()

    def keys(self) -> KeysView[str]:
        """The layers' names."""
        return self._values.keys()

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        skipped = f", {len(self.skipped)} skipped" if self.skipped else ""
        chosen = self.preprocessing
        guess = f"; preprocessing: {chosen}" if chosen.guessed or chosen.order_guessed else ""
        return f"<cnnscope.Layers: {len(self)} layers{skipped}{guess}>"

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    @property
    def inputs(self) -> list[NDArray[np.float32]]:
        """What the model was fed, after resizing and scaling."""
        return self._job.inputs()

    @property
    def outputs(self) -> list[str]:
        """The names of the model's output layers."""
        return self._job.outputs()

    @property
    def preprocessing(self) -> _core.Preprocessing:
        """How the picture was scaled, and why."""
        return self._job.preprocessing

    @property
    def notes(self) -> list[str]:
        """What was done to the input, and anything odd about the model."""
        return texts(self._job.notes)

    @property
    def skipped(self) -> dict[str, str]:
        """The layers that cannot be computed, each with the reason."""
        return self._job.skipped(self._patterns)

    def sheet(
        self,
        name: str,
        *,
        channels: int | Iterable[int] | None = None,
        columns: int | None = None,
        layout: str = "grid",
        normalize: str = "standard",
        cmap: str = "viridis",
        bare: bool = False,
        slice: int | None = None,
        item: int = 0,
    ) -> Sheet:
        """Draws one layer, as `cnnscope maps` does.

        `channels` are the channels to draw, in that order, such as `[3, 7]` or `range(16)`.
        `columns` is how many maps stand side by side. `layout` is "grid", "strip" for one row, or
        "pca" for the first three principal components as one colour picture.

        `normalize` is "standard" or "minmax" to scale each channel alone, or "layer" or
        "symmetric" to give all channels one scale. `cmap` names the colour map. `bare` draws one
        pixel for each value, and no text. `slice` chooses a slice of a 3-D layer, and `item` an
        item of a batch. A layer with no spatial extent is always drawn whole, as a bar chart.
        """
        layer = self._layer(name)
        sheet = _core.draw_sheet(
            self._job, layer, layout, normalize, cmap, bare, slice, item, _chosen(channels), columns
        )
        return Sheet(sheet, self._job.threads)

    def _layer(self, name: str) -> _core.LayerValues:
        if name in self._values:
            return self._values[name]
        if not isinstance(name, str):
            raise KeyError(f"layers go by name, not by {name!r}. list(layers) gives the names")
        if reason := self._job.skipped(()).get(name):
            raise KeyError(f"{name} was left out: {reason}")
        names = self._job.names()
        if name in names:
            raise KeyError(f"{name} was not computed. Add it to `layers` in the call to run")
        raise KeyError(f"there is no layer {name!r}{_core.suggestion(name, names)}")


def _chosen(channels: int | Iterable[int] | None) -> list[int]:
    if channels is None:
        return []
    listed = channels if isinstance(channels, Iterable) else [channels]
    if chosen := [operator.index(channel) for channel in listed]:
        return chosen
    raise _core.UsageError("`channels` is empty. Leave it out to draw every channel")
