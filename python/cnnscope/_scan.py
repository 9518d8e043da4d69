"""What each channel responds to in a data set."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._inputs import FilePath
from ._notes import texts, warn_of
from ._scan_parts import Finding, Hit, ScannedLayer, ScanPrediction, ScanSheet
from ._scan_request import ScanRequest

if TYPE_CHECKING:
    from ._model import Model


class Scan(Mapping[str, ScannedLayer]):
    """The result of `Model.scan`, which holds each layer by name. It can be saved and merged."""

    def __init__(self, core: _core.Scan, model: _core.Model | None = None) -> None:
        self._core = core
        self._model = model
        self._numbers = {name: number for number, name in enumerate(core.names())}
        self._layers: dict[str, ScannedLayer] = {}
        self.skipped: dict[str, str] = {}
        """The chosen layers that cannot be computed, and why."""
        self.notes: list[str] = []
        """What was done to the pictures, which files were skipped, and why there is no accuracy."""

    @staticmethod
    def load(path: FilePath, model: Model | None = None) -> Scan:
        """Opens a stored scan or an output folder. Only the figures need `model`."""
        file = Path(path, _core.SCAN_FILE) if os.path.isdir(path) else path
        return Scan(_core.Scan.load(file), None if model is None else model._core)._with_shortcuts()

    @staticmethod
    def merge(parts: Iterable[Scan]) -> Scan:
        """Joins scans of different pictures, made with one model and options, in any order."""
        scans = list(parts)
        model = next((scan._model for scan in scans if scan._model is not None), None)
        return Scan(_core.Scan.merge([scan._core for scan in scans]), model)._with_shortcuts()

    def save(self, path: FilePath) -> None:
        """Saves the scan in a file, which also serves as a checkpoint."""
        self._core.save(path)

    def __reduce__(self) -> tuple[Callable[[bytes], Scan], tuple[bytes]]:
        return _decoded, (self._core.encode(),)

    def __getitem__(self, name: str) -> ScannedLayer:
        if name not in self._layers:
            found = self._core.layer(self._number(name))
            count, top = len(found["mean"]), self._core.top
            for key in ("extents", "field"):
                found[key] = tuple(found[key])
            for key in ("fires", "dead"):
                found[key] = found[key].astype(np.bool_)
            for key, shape in {
                "class_means": (len(self.classes),),
                "top_values": (top,),
                "top_pictures": (top,),
                "top_positions": (top, len(found["extents"])),
            }.items():
                found[key] = found[key].reshape(count, *shape)
            self._layers[name] = ScannedLayer(name, **found)
        return self._layers[name]

    def __contains__(self, name: object) -> bool:
        return name in self._numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        unreadable = f", {len(self.unreadable)} unreadable" if self.unreadable else ""
        heading = f"<cnnscope.Scan: {len(self)} layers, {self.scanned} pictures{unreadable}>"
        accuracy = [] if self.accuracy is None else [f"accuracy {self.accuracy:.1%}"]
        found = ("\n    ".join([each.text, *each.advice]) for each in self.findings)
        return "\n- ".join([heading, *accuracy, *found])

    @cached_property
    def pictures(self) -> list[Path]:
        """Every picture of the data set in order of name, whether or not it was scanned."""
        root = self._core.root
        return [root / name for name, *_ in self._core.pictures()]

    @cached_property
    def scanned(self) -> int:
        """How many pictures were scanned."""
        return sum(done for _, _, done, _ in self._core.pictures())

    @cached_property
    def unreadable(self) -> dict[Path, str]:
        """The pictures that were skipped, and why."""
        root = self._core.root
        return {root / name: why for name, _, _, why in self._core.pictures() if why}

    @cached_property
    def classes(self) -> list[str]:
        """The names of the classes, in sorted order."""
        return self._core.classes()

    @property
    def size(self) -> tuple[int, ...]:
        """The height and width that every picture was resized to."""
        return tuple(self._core.size)

    @property
    def preprocessing(self) -> _core.Preprocessing:
        """How the pictures were scaled."""
        return self._core.preprocessing

    @cached_property
    def findings(self) -> list[Finding]:
        """What stands out: every shortcut, and then at most one finding of each other kind."""
        return [
            Finding(
                kind,
                text,
                {layer: channels for layer, _, channels, _ in places},
                {layer: originals for layer, _, _, originals in places if originals},
                {layer: detail for layer, detail, _, _ in places},
                advice,
                tuple(mask) or None,
            )
            for kind, text, places, advice, mask in self._core.findings()
        ]

    @cached_property
    def predictions(self) -> list[ScanPrediction]:
        """A classifier's prediction for each scanned picture. Empty for other models."""
        return list(self._answers.values())

    @property
    def accuracy(self) -> float | None:
        """The fraction of correct predictions, or None if the folders match no classes."""
        share: float | None = self._evaluation["accuracy"]
        return share

    @property
    def matching(self) -> str | None:
        """How the folders were matched to the model's classes, such as "by name"."""
        return str(self._evaluation["matching"]) or None

    @property
    def confusion_classes(self) -> list[str]:
        """The matched folders, and then any other class that was predicted."""
        return list(self._evaluation["columns"])

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        """Pictures by true class (rows) and by predicted class, both as in `confusion_classes`."""
        matrix = np.zeros((len(self.confusion_classes),) * 2, np.int64)
        for row, column, count in self._evaluation["cells"]:
            matrix[row, column] = count
        return matrix

    @cached_property
    def mistakes(self) -> list[ScanPrediction]:
        """The wrong predictions, the most confident first."""
        return [self._answers[number] for number in self._evaluation["mistakes"]]

    def mistakes_sheet(self, *, threads: int = 0) -> ScanSheet:
        """Draws the most confident mistakes, with CAMs of the predicted and the true class."""
        return ScanSheet(_core.mistakes_sheet(self._network(), self._core, threads), threads)

    def class_cams(self, *, threads: int = 0) -> dict[str, NDArray[np.float32]]:
        """By class, the mean CAM of a sample of its pictures, at the scan's `size`."""
        cams = _core.class_cams(self._network(), self._core, threads)
        return {name: heat[..., 0] for name, heat in cams}

    def hits(
        self, layer: str, channel: int, *, method: str = "deconvnet", threads: int = 0
    ) -> list[Hit]:
        """A channel's top activations, with their patches and projections.

        `method` is deconvnet, guided, gradient or none. The pictures are read again.
        """
        drawing = _core.ScanDrawing([], None, method, threads)
        number, found = self._number(layer), self[layer]
        evidence = _core.scan_evidence(self._network(), self._core, number, channel, drawing)
        return [
            Hit(
                float(found.top_values[channel, rank]),
                self.pictures[found.top_pictures[channel, rank]],
                tuple(found.top_positions[channel, rank].tolist()),
                tuple(slice(a, a + n) for a, n in zip(first, size, strict=True)),
                patch,
                projection,
            )
            for rank, (first, size, patch, projection) in enumerate(evidence)
        ]

    def sheet(
        self,
        layer: str,
        channels: int | Sequence[int] = (),
        *,
        method: str = "deconvnet",
        threads: int = 0,
    ) -> ScanSheet:
        """Zeiler and Fergus's figure for these channels, or else for the layer's strongest."""
        drawing = _core.ScanDrawing([], None, method, threads)
        number, chosen = self._number(layer), np.ravel(channels).tolist()
        figure = _core.scan_sheet(self._network(), self._core, number, chosen, drawing)
        return ScanSheet(figure, threads)

    def write(
        self,
        folder: FilePath,
        *,
        sheets: str | Sequence[str] = (),
        channels: int | Literal["all"] | None = None,
        method: str = "deconvnet",
        threads: int = 0,
        progress: Callable[[int, int], object] | None = None,
    ) -> list[str]:
        """Writes the sheets, the tables, the page and the scan itself. Returns notes on them.

        `sheets` are the layers to draw, and `channels` how many of each one's strongest.
        `progress(done, total)` is called as projections are done.
        """
        patterns = [sheets] if isinstance(sheets, str) else sheets
        count = 2**62 if channels == "all" else channels
        drawing = _core.ScanDrawing(patterns, count, method, threads)
        notes = _core.write_scan(self._network(), self._core, folder, drawing, progress)
        warn_of(notes)
        return texts(notes)

    @cached_property
    def _evaluation(self) -> dict[str, Any]:
        return self._core.evaluation()

    @cached_property
    def _answers(self) -> dict[int, ScanPrediction]:
        folders = [*self.classes, None]
        return {
            number: ScanPrediction(
                self.pictures[number],
                folders[folder],
                name,
                probability,
                index,
                None if truth < 0 else truth == index,
            )
            for number, folder, truth, index, name, probability in self._evaluation["answers"]
        }

    def _with_shortcuts(self) -> Scan:
        if self._model is not None:
            notes = _core.find_shortcuts(self._model, self._core, 0)
            warn_of(notes)
            self.notes += texts(notes)
        return self

    def _number(self, name: str) -> int:
        if name not in self._numbers:
            hint = _core.suggestion(str(name), list(self))
            raise KeyError(f"the scan has no layer {name!r}{hint}")
        return self._numbers[name]

    def _network(self) -> _core.Model:
        if self._model is None:
            raise _core.UsageError(
                "this needs the model. Open the scan with Scan.load(path, model)"
            )
        return self._model


def _decoded(stored: bytes) -> Scan:
    return Scan(_core.Scan.decode(stored))


def finish_scan(
    model: _core.Model,
    scanner: _core.Scanner,
    request: ScanRequest,
    output: FilePath | None,
    client: Any,
    progress: Callable[[int, int], object] | None,
) -> Scan:
    """Scans what is left, here or on Dask, and writes the results."""
    if output is not None:
        drawing = _core.ScanDrawing([], None, "none", 0)
        _core.check_scan_output(scanner.result(), output, drawing)
    warn_of(scanner.notes)
    if client is None:
        scanner.run(progress)
    else:
        from ._scan_dask import scan_on_dask  # Here, because its imports slow every start.

        scan_on_dask(client, model, scanner, request, progress)
    scanner.result().require_pictures()
    later = [*scanner.find_shortcuts(), *scanner.result().evaluation()["notes"]]
    warn_of(later)
    scan = Scan(scanner.result(), model)
    scan.skipped = scanner.skipped()
    scan.notes = texts([*scanner.notes, *scanner.result().pixel_notes(), *later])
    if output is not None:
        scan.notes += scan.write(output, threads=request.options.get("threads", 0))
    return scan
