"""Where two models diverge."""

from __future__ import annotations

import base64
import json
import os
import shutil
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _html
from ._checkpoint import is_checkpoint
from ._drawing import Drawing
from ._inputs import Inputs, RunOptions, core_inputs, core_options
from ._model import Model, load
from ._notes import texts, warn_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Diff(Drawing[_core.Diff]):
    """What `diff` returns. It shows itself in a terminal, and with its figure in a notebook."""

    @cached_property
    def data(self) -> dict[str, Any]:
        """Everything that `cnnscope diff --json` prints."""
        return dict(json.loads(self._core.json()))

    @property
    def agreement(self) -> float | None:
        """From 0 to 1: the share of classes, boxes or mask positions that are the same in both."""
        share: float | None = self.data["agreement"]
        return share

    @property
    def culprits(self) -> list[dict[str, Any]]:
        """The harmful layers of A, worst first, each with "layer", "effect" and any "cause"."""
        return list(self.data["culprits"])

    @property
    def first_difference(self) -> str | None:
        """The first layer of A that differs from its match in B by more than the tolerance."""
        name: str | None = self.data["first_difference"]
        return name

    @property
    def largest_jump(self) -> str | None:
        """The layer of A at which the error grows most."""
        name: str | None = self.data["largest_jump"]
        return name

    @property
    def pairs(self) -> list[dict[str, Any]]:
        """A record for each pair, with the names "a" and "b", "error" and "agrees"."""
        return list(self.data["pairs"])

    @property
    def unpaired(self) -> dict[str, dict[str, str]]:
        """For "a" and for "b", the layers that have no match, each with the reason."""
        return {
            side: {layer["name"]: layer["reason"] for layer in layers}
            for side, layers in self.data["unpaired"].items()
        }

    @property
    def clues(self) -> list[str]:
        """What the weights, windows and values show about the first difference."""
        return list(self.data["clues"])

    @property
    def preprocessing(self) -> _core.Preprocessing:
        """How the picture was scaled, and why."""
        return self._core.preprocessing

    def difference(self) -> NDArray[np.float32]:
        """B minus A for the pair that is drawn, with its channels last."""
        return self._core.difference()

    def __repr__(self) -> str:
        text = self._core.text(shutil.get_terminal_size((120, 0)).columns)
        return "\n".join([text.rstrip("\n"), *texts(self._core.notes)])

    def _repr_html_(self) -> str:
        table = self._core.table()
        rows = _html.table(table.columns, table.rows, numbers=range(1, len(table.columns) - 2))
        picture = base64.b64encode(self.png()).decode()
        return (
            _html.paragraph(table.verdict)
            + _html.paragraph([*table.heading, *texts(self._core.notes)])
            + '<img alt="The error against depth, and difference maps" style="max-width:100%" '
            f'src="data:image/png;base64,{picture}">'
            "<details><summary>Every pair, and the layers left unpaired</summary>"
            f"{rows}{_html.paragraph(table.unpaired)}</details>"
        )


def diff(
    a: object,
    b: object,
    inputs: Inputs = (),
    *,
    tolerance: float = _core.DIFF_TOLERANCE,
    layer: str = "",
    preprocess_b: str = "",
    pair: Mapping[str, str] | None = None,
    example: object = None,
    progress: Callable[[int, int], object] | None = None,
    **options: Unpack[RunOptions],
) -> Diff:
    """Runs two models on the same input, and finds where they diverge and which layer does harm.

    Each of `a` and `b` is a model's path, a `Model`, a live Keras model or PyTorch module, the path
    of a .npz archive of layers from another runtime, or a dictionary of such arrays. A PyTorch
    module is traced on `example`, or else on `inputs` if that is a tensor or an array.

    Two matched layers agree if |a - b| / max(|a|, |b|) is within `tolerance`. `layer` chooses the
    layer to draw, instead of the one that does the most harm. `pair` maps layers of A to their
    matches in B. `preprocess_b` gives B a pixel range of its own. `inputs` and the other options
    are those of `Model.run`, and two models can also be given a folder. `progress(done, total)`
    counts first the pictures, and then the trials of each layer on each picture.
    """
    if example is None and hasattr(inputs, "shape"):
        example = inputs if hasattr(inputs, "detach") else np.asarray(inputs, np.float32)
    subjects = _subject(a, example), _subject(b, example)
    given = core_inputs(inputs), core_options(options)
    core = _core.Diff(*subjects, *given, tolerance, preprocess_b, layer, dict(pair or {}), progress)
    warn_of(core.notes)
    return Diff(core, options.get("threads", 0))


def _subject(given: object, example: object) -> _core.DiffSubject:
    if isinstance(given, str | os.PathLike) and not is_checkpoint(given):
        return _core.DiffSubject.file(given)
    if isinstance(given, Mapping):
        arrays = [
            (str(name), value.detach().cpu() if hasattr(value, "detach") else value)
            for name, value in given.items()
        ]
        return _core.DiffSubject.arrays("arrays", arrays)
    if not isinstance(given, Model):
        is_keras = hasattr(given, "get_config")
        given = load(given, None if is_keras else example)
    return _core.DiffSubject.model(given._core)
