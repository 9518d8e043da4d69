"""Opens a model that is in memory, through a file that its own framework writes.

A file can lose what the model does, so the two are run on one input. Each framework has more than
one way to write the file, and the first that agrees is taken.
"""

import functools
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from . import _core
from ._agreement import Sample, first_difference
from ._model import Model
from ._quiet import first_line


class LiveModel(Protocol):
    # What to do about a layer that differs.
    advice: str
    # Whether a layer that is skipped in one writer's file may run in the next one's.
    writers_differ_in_reach: bool

    def writers(self) -> Sequence[tuple[str, Callable[[Path], None]]]:
        """Each with the name of the file that it writes."""

    def probe(self, snapshot: Model) -> list[NDArray[Any]]:
        """Inputs for both to run on."""

    def run(self, inputs: Sequence[NDArray[Any]], outputs: Sequence[str]) -> Mapping[str, Sample]:
        """Leaves the model as it was. `outputs` are the snapshot's."""


def checked_snapshot(live: LiveModel, replace: Mapping[str, str]) -> Model:
    partial: Model | None = None
    failures: list[_core.Error] = []
    difference: str | None = None
    unchecked: tuple[Model, Exception] | None = None
    for file, write in live.writers():
        try:
            snapshot = _snapshot(write, file, replace)
        except _core.Error as error:
            failures.append(error)
            continue
        try:
            difference = _difference(live, snapshot, replace)
        except Exception as error:  # The model's own code may reject a random input in any way.
            if not (unchecked and live.writers_differ_in_reach):
                unchecked = snapshot, error
            continue
        if difference is None:
            if not (live.writers_differ_in_reach and _skips_layers(snapshot)):
                return snapshot
            partial = partial or snapshot
    if partial:
        return partial
    if difference:
        raise _core.Error(f"{Path(file).stem}: {difference}. {live.advice}")
    if unchecked is None:
        raise failures[-1]
    name, cause = unchecked[0].path.name, first_line(unchecked[1])
    warnings.warn(f"{name} could not be checked against the live model: {cause}", stacklevel=3)
    return unchecked[0]


def live_model(model: Any, example: object, name: str = "", *, for_pt2: bool = False) -> LiveModel:
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    # Keras comes first: on its PyTorch backend, its models are PyTorch modules too.
    if packages & {"keras", "tf_keras"} and hasattr(model, "save"):
        if for_pt2:
            raise _core.UsageError("a Keras model needs no converting. Save it with model.save")
        if example is not None:
            raise _core.UsageError("a Keras model knows its inputs. Leave the example out")
        from ._keras import LiveKeras

        return LiveKeras(model, "tf_keras" if "tf_keras" in packages else "keras")
    if "torch" in packages and hasattr(model, "named_modules"):
        from ._torch import LiveTorch

        return LiveTorch(model, example, name, traces=not for_pt2)
    raise TypeError(
        f"expected a path, a Keras model or a PyTorch module, not {type(model).__name__}"
    )


def _snapshot(write: Callable[[Path], None], file: str, replace: Mapping[str, str]) -> Model:
    # Loading copies the files, so their contents outlive their names.
    with tempfile.TemporaryDirectory(prefix="cnnscope-") as folder:
        write(Path(folder, file))
        return Model(_core.Model.load(Path(folder, file), "", dict(replace), file))


def _skips_layers(snapshot: Model) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return bool(snapshot.summary().data["skipped"])


def _difference(live: LiveModel, snapshot: Model, replace: Mapping[str, str]) -> str | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They would be about an input that the user never gave.
        inputs = live.probe(snapshot)
        layers = snapshot.run(dict(zip(snapshot.inputs, inputs, strict=True)))
        return first_difference(
            layers, functools.partial(live.run, inputs, layers.outputs), replace
        )
