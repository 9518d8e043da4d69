"""A model's prediction for one input."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._drawing import Drawing
from ._notes import texts


@dataclass(frozen=True)
class ClassScore:
    """A class with its probability, or in a mask, with its share of the picture."""

    index: int
    label: str | None
    probability: float


@dataclass(frozen=True)
class Detection:
    """`box` is x0, y0, x1 and y1 in the picture's pixels, or for a place, x and y."""

    index: int
    label: str | None
    score: float
    box: tuple[float, ...]


class Prediction(Drawing[_core.Predicted]):
    """Made by `Model.predict`. It shows itself in a notebook.

    Each list is best first, and empty where it does not apply.
    """

    def __init__(self, core: _core.Predicted, threads: int = 0) -> None:
        super().__init__(core, threads)
        self._record: dict[str, Any] = json.loads(core.json())

    @property
    def input(self) -> Path | None:
        """The input's file, or None for an input in memory."""
        return Path(self._record["input"]) if self._record["input"] else None

    @property
    def task(self) -> str:
        """What the outputs mean: classes, boxes, mask, picture, embedding or values."""
        return str(self._record["task"])

    @property
    def classes(self) -> list[ClassScore]:
        """The likeliest classes. They are only a guess where `task` is values."""
        return self._classes("classes", "probability")

    @property
    def boxes(self) -> list[Detection]:
        """What a detector found."""
        return self._detections("boxes", "box")

    @property
    def places(self) -> list[Detection]:
        """Where a detector's scores are high, if its boxes cannot be decoded."""
        return self._detections("places", "at")

    @property
    def areas(self) -> list[ClassScore]:
        """The classes of a mask, each with the fraction of the picture that it covers."""
        return self._classes("areas", "share")

    @property
    def mask(self) -> NDArray[np.int32] | None:
        """Each pixel's class at the picture's size, and -1 where the model did not look."""
        mask = self._core.mask()
        return None if mask is None else mask.astype(np.int32)

    @property
    def picture(self) -> NDArray[np.uint8] | None:
        """An output that is a picture, as (height, width, channels) with red first."""
        pixels = self._core.picture()
        return None if pixels is None else pixels.round().astype(np.uint8)

    @property
    def values(self) -> dict[str, NDArray[np.float32]]:
        """The outputs that are embeddings, pictures or plain values, without their batch axis."""
        return self._core.values()

    @property
    def before(self) -> "Prediction | None":
        """With `zero`, `values` or `mask`: the prediction without that change."""
        core = self._core.before()
        return None if core is None else Prediction(core, self._threads)

    @property
    def notes(self) -> list[str]:
        """What was done to the input, and how the outputs were read."""
        return texts(self._core.notes)

    def _classes(self, key: str, number: str) -> list[ClassScore]:
        return [ClassScore(c["class"], c["label"], c[number]) for c in self._record.get(key, ())]

    def _detections(self, key: str, where: str) -> list[Detection]:
        found = self._record.get(key, ())
        return [Detection(d["class"], d["label"], d["score"], tuple(d[where])) for d in found]

    def __repr__(self) -> str:
        return "\n".join(self._core.text())
