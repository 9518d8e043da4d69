"""Turns what a caller asks of a scan into the core's data set and options."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from . import _core
from ._inputs import FilePath, RunOptions, core_options


@dataclass(frozen=True)
class ScanRequest:
    """What decides a scan's result. Unlike the core's options, it can travel to a worker."""

    layers: list[str]
    top: int
    options: RunOptions
    labels: FilePath | list[str] = ""
    # Those of the scan which this one is a part of.
    preprocessing: _core.Preprocessing | None = None
    pixels: _core.PixelOptions | None = None
    predicts: bool | None = None
    follows_positions: bool = True

    def core_options(
        self, checkpoint: FilePath = "", seconds: float = 0, restart: bool = False
    ) -> _core.ScanOptions:
        run = core_options(self.options)
        run.picture.exactly = self.preprocessing
        if self.pixels is not None:
            run.picture.pixels = self.pixels
        options = _core.ScanOptions(run, self.layers, self.top, checkpoint, seconds, restart)
        options.labels = self.labels
        options.predicts = self.predicts
        options.follows_positions = self.follows_positions
        return options


def data_set(
    pictures: FilePath | Iterable[FilePath], classes: Iterable[object] | None
) -> _core.DataSet:
    if isinstance(pictures, str | os.PathLike):
        if classes is not None:
            raise _core.UsageError("a folder's classes are its subfolders. Leave `classes` out")
        return _core.DataSet.folder(pictures)
    labels = () if classes is None else classes
    names = [b"" if label is None else os.fsencode(str(label)) for label in labels]
    return _core.DataSet.files(list(pictures), names)
