"""A trained network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from . import _core
from ._inputs import FilePath, Inputs, RunOptions, core_inputs, core_options
from ._layers import Layers

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Model:
    """A trained network, made by `load`. It is immutable, and safe to share between threads."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core

    @property
    def path(self) -> Path:
        return self._core.path

    @property
    def format(self) -> str:
        """What wrote the file, such as "Keras 2.4.0"."""
        return self._core.format

    @property
    def inputs(self) -> dict[str, tuple[int | None, ...]]:
        """Each input's shape, with None where the model leaves an extent open."""
        return {
            name: tuple(None if extent < 0 else extent for extent in shape)
            for name, shape in self._core.inputs().items()
        }

    def run(
        self,
        inputs: Inputs,
        layers: str | Sequence[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> Layers:
        """Runs the network once, and returns what its layers computed.

        `inputs` is a picture's path, or an array, which is fed as it is. For a model with several
        inputs, give a list or a dictionary. `layers` are names or globs: only what they need is
        computed. The options are the command line's: `preprocess`, `mean`, `std`, `bgr`, `size`,
        `resize` and `threads`.
        """
        if layers is not None and len(layers) == 0:
            raise _core.UsageError("`layers` is empty. Leave it out to get every layer")
        patterns = [layers] if isinstance(layers, str) else list(layers or ())
        job = self._core.prepare(core_inputs(inputs), core_options(options))
        return Layers(job, patterns)

    def __repr__(self) -> str:
        return f"<cnnscope.Model {self.path.name!r}, {self.format}>"


def load(
    path: FilePath,
    *,
    weights: FilePath | None = None,
    replace: Mapping[str, str] | None = None,
) -> Model:
    """Opens a Keras or ONNX file. Nothing in it is ever run.

    `weights` is for a .json architecture. `replace` stands known layers in for ones that cannot
    run: `{"lambda_1": "Rescaling(scale=0.5, offset=-1)"}`.
    """
    return Model(_core.Model.load(path, weights or "", dict(replace or {})))
