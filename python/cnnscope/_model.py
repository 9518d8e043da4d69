"""A trained network."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._checkpoint import checkpoint_module, is_checkpoint
from ._explain import Comparison, Explanation, Filters, Inversion
from ._inputs import FilePath, Inputs, OneInput, RunOptions, core_inputs, core_options
from ._layers import Layers
from ._notes import warn_of
from ._predict import Prediction
from ._report import Report
from ._scan import Scan, finish_scan
from ._scan_request import ScanRequest, data_set
from ._serve import Server, free_port
from ._summary import Summary

if TYPE_CHECKING:
    from typing_extensions import Unpack


Result = TypeVar("Result", _core.Predicted, _core.Comparison)


class Model:
    """A trained network, made by `load`. It is immutable, and safe to share between threads."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core

    @property
    def path(self) -> Path:
        """The model's file. For a live model it names a temporary file that no longer exists."""
        return self._core.path

    @property
    def format(self) -> str:
        """What wrote the file, such as "Keras 2.4.0"."""
        return self._core.format

    @property
    def inputs(self) -> dict[str, tuple[int | None, ...]]:
        """Each input's shape, with None for a dimension that the model does not fix."""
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
        """Runs the network once, and returns the values of its layers.

        `inputs` is a path, a Pillow image or a `Picture`, which are resized and scaled, or an
        array, which is fed as it is. A list of them is a batch. For a model with several inputs,
        give a list in their order, or a dictionary of inputs or batches.

        `layers` are names or patterns such as "block1_*", and only what they need is computed. The
        options are those of the command line: `preprocess`, `mean`, `std`, `rgb`, `bgr`, `size`,
        `fit`, `crop_fraction`, `resize`, `window`, `as_stored`, `task` and `threads`.

        Three more options change the run. `zero={"layer4": [3, 7]}` sets those channels to zero, or
        all of them with None. `values={"layer4": array}` replaces a layer's values, for example
        with those from another picture. `mask=(x0, y0, x1, y1)`, or a list of those, paints over a
        rectangle of the picture.
        """
        patterns = _patterns(layers)
        job = self._prepare(inputs, options)
        return Layers(job, patterns)

    def predict(
        self,
        inputs: Inputs,
        *,
        labels: FilePath | Iterable[str] | None = None,
        threshold: float | None = None,
        **options: Unpack[RunOptions],
    ) -> Any:
        """Returns the model's prediction: classes, boxes, a mask, a picture or plain values.

        It returns a `Prediction` for one input, and a list of them for a folder, a list or a batch.
        Boxes that score below `threshold` are dropped. `labels` is a list or a file of class names,
        and `task` says what the outputs mean if cnnscope cannot tell. A picture in a folder that
        cannot be read is skipped, with a warning.
        """
        given = core_inputs(inputs)
        results = _core.predict(
            self._core, given, core_options(options), _labels(labels), threshold
        )
        found = [Prediction(each, options.get("threads", 0)) for each in _usable(results, inputs)]
        is_list = isinstance(inputs, list | tuple) and len(given) == len(results) == len(inputs)
        return found if _is_folder(inputs) or is_list or len(found) > 1 else found[0]

    def view(
        self,
        inputs: Inputs,
        *,
        labels: FilePath | Iterable[str] | None = None,
        megabytes: float = 8,
        **options: Unpack[RunOptions],
    ) -> Report:
        """Returns the viewer for one input as a page that works offline. `serve` opens a live one.

        `labels` is a list or a file of class names. `megabytes` is roughly how much space the
        feature maps may take. To stay within it, large maps are shrunk and weak channels are left
        out. The other options are those of `run`.
        """
        given, chosen = core_inputs(inputs), core_options(options)
        return Report(_core.report(self._core, given, chosen, _labels(labels), megabytes))

    def serve(
        self,
        inputs: Inputs = (),
        *,
        labels: FilePath | Iterable[str] | None = None,
        scan: FilePath | None = None,
        port: int = 0,
        browser: bool | None = None,
        **options: Unpack[RunOptions],
    ) -> Server:
        """Opens the live viewer on this model, as `cnnscope view` does, and returns at once.

        In a notebook the viewer appears under the cell. Elsewhere its address is printed and opened
        in a browser; `browser=True` or `False` overrides that. A script that reaches its end with
        the viewer still open waits there until you press Ctrl-C.

        Without `inputs` it starts on a blank picture, and you can drop one on the page. `labels` is
        a list or a file of class names. `scan` is the output folder of a scan of this model, from
        which each channel shows its top patches. `port` is any free one by default; an earlier
        viewer of this process on the same port is closed. The other options are those of `run`.
        """
        given, chosen, names = core_inputs(inputs), core_options(options), _labels(labels)
        free_port(port)
        core = _core.Server(self._core, given, chosen, names, scan or "", port)
        warn_of(core.notes)
        server = Server(core)
        server._announce(browser)
        return server

    def summary(
        self,
        layers: str | Sequence[str] | None = None,
        *,
        profile: bool = False,
        **options: Unpack[RunOptions],
    ) -> Summary:
        """Lists each layer's shape, parameters, multiply-adds, memory and receptive field.

        It needs no picture. `size` sets the input's size if the model does not fix it. The network
        runs only with `profile`, which times each layer.
        """
        summary = _core.Summary(self._core, core_options(options), _patterns(layers), profile)
        warn_of(summary.warnings)
        return Summary(summary)

    def receptive_field(
        self,
        layer: str,
        at: Sequence[int] = (),
        *,
        channel: int | None = None,
        size: Sequence[int] = (),
        input: str = "",
    ) -> tuple[slice, ...]:
        """The box of input pixels that can change one position of a layer, such as `at=(y, x)`.

        It has a slice for each spatial axis of the input, so `picture[box]` crops a picture of the
        input's size. `input` names one of several inputs.
        """
        if channel is not None and channel < 0:
            raise _core.UsageError(f"channels count from 0, not from {channel}")
        which = -1 if channel is None else channel
        return tuple(map(slice, *_core.receptive_field(self._core, layer, at, which, size, input)))

    def explain(
        self,
        inputs: Inputs,
        method: str | Sequence[str] = "auto",
        *,
        layer: str = "",
        channel: int | Sequence[int] = (),
        count: int | None = None,
        at: Sequence[int] = (),
        class_index: int | str | Sequence[int | str] | None = None,
        box: int | None = None,
        threshold: float | None = None,
        region: Sequence[float] = (),
        like: OneInput | None = None,
        labels: FilePath | Iterable[str] | None = None,
        scores: str = "",
        input: str = "",
        smooth: int = 0,
        noise: float = 0.15,
        steps: int | None = None,
        patch: int | None = None,
        step: int | None = None,
        rise_masks: ArrayLike | None = None,
        score: bool = False,
        seed: int = 0,
        cmap: str = _core.HeatStyle().cmap,
        opacity: float = _core.HeatStyle().opacity,
        progress: Callable[[int, int], object] | None = None,
        **options: Unpack[RunOptions],
    ) -> Any:
        """Shows which pixels led to a class, a box or a channel's activation.

        It returns an `Explanation`. For a list of methods, a list of classes or a folder, it
        returns a `Comparison`, in which each picture is explained separately.

        `method` is gradcam, gradcam++, hirescam, layercam, eigencam, scorecam, ablationcam,
        channels, attention, rollout, occlusion, rise, integrated, gradient, guided, deconvnet,
        field or maximize. The default, auto, chooses the class activation map (CAM) that suits the
        target.

        The target is the predicted class, unless `class_index` gives another by its number or by a
        name such as "tabby". `labels` is a list or a file of class names. `box` chooses a detection
        by its index in the list that `predict` returns with this `threshold`. `region` limits a
        mask to the rectangle x0, y0, x1, y1 of the picture. For an embedding, the target is its
        similarity to that of the picture `like`.

        For a CAM, `layer` is the layer whose feature maps are weighted. For a gradient method,
        `layer` makes that layer's channels the target: those in `channel`, or else the `count`
        strongest. Each is explained at the position `at`, or else where it is strongest.

        `cmap` is the heat map's colour map, and `opacity`, from 0 to 1, is its opacity over the
        picture. `scores` and `input` choose among several outputs and inputs. `smooth` averages
        over that many copies of the input with added `noise`. `steps` is for integrated, rise and
        maximize. `patch` and `step` are for occlusion, and `rise_masks` replaces the random masks
        of rise. `score` also measures the deletion and insertion scores. `progress(done, total)` is
        called after each pass.
        """
        style = _core.HeatStyle()
        style.cmap, style.opacity = cmap, opacity
        style.check()
        asked = _core.ExplainOptions()
        asked.layer, asked.scores, asked.input = layer, scores, input
        asked.channels, asked.count = np.ravel(channel).tolist(), count
        asked.at = [at] if len(at) else []
        asked.patch, asked.step, asked.score = patch, step, score
        if rise_masks is not None:
            asked.set_rise_masks(rise_masks)
        asked.box, asked.threshold, asked.region = box, threshold, [float(x) for x in region]
        asked.like = None if like is None else core_inputs(like)[0]
        asked.labels = _labels(labels)
        asked.smooth, asked.noise, asked.steps, asked.seed = smooth, noise, steps, seed
        if not isinstance(method, str) or _is_list(class_index) or _is_folder(inputs):
            methods, classes = _listed(method), _listed(class_index)
            given, run = core_inputs(inputs), core_options(options)
            results = _core.compare(
                self._core, given, run, asked, methods, classes, style, progress
            )
            return Comparison(_usable(results, inputs), options.get("threads", 0))
        asked.method = method
        setattr(asked, "class_name" if isinstance(class_index, str) else "class_index", class_index)
        explanation = _core.explain(self._prepare(inputs, options), asked, progress)
        explanation.style = style
        warn_of(explanation.notes)
        return Explanation(explanation, options.get("threads", 0))

    def invert(
        self,
        inputs: Inputs,
        layer: str | Sequence[str],
        *,
        input: str = "",
        steps: int = 300,
        smoothness: float = 1,
        progress: Callable[[int, int], object] | None = None,
        **options: Unpack[RunOptions],
    ) -> Inversion:
        """Reconstructs the input from one layer's values, or from each of several layers in turn.

        Where the path to the layer is linear, it is deconvolved. Otherwise an optimiser matches the
        layer's values in `steps` steps, and `smoothness` scales its smoothness prior.
        `progress(done, total)` is called after each step.
        """
        asked = _core.InvertOptions(_patterns(layer), input, steps, smoothness)
        job = self._prepare(inputs, options)
        return Inversion(_core.invert(job, asked, progress), options.get("threads", 0))

    def scan(
        self,
        pictures: FilePath | Iterable[FilePath],
        output: FilePath | None = None,
        *,
        layers: str | Sequence[str] | None = None,
        classes: Iterable[object] | None = None,
        labels: FilePath | Iterable[str] | None = None,
        top: int = 9,
        checkpoint: FilePath | None = None,
        checkpoint_every: float = 10,
        restart: bool = False,
        client: Any = None,
        progress: Callable[[int, int], object] | None = None,
        **options: Unpack[RunOptions],
    ) -> Scan:
        """Finds what each channel responds to in a data set, and where the model is wrong.

        `pictures` is a folder with a subfolder for each class, or a list of paths. A path's class
        is its entry in `classes`, or else its folder's name. `layers` are names or patterns, and
        the default is every activation layer. Each channel keeps its `top` pictures. `labels` names
        a classifier's classes, so that the folders can be matched to them.

        `output` is a folder for the sheets, the tables, the page and the checkpoint. `checkpoint`
        names a file for the checkpoint alone. A scan continues from its checkpoint unless `restart`
        is set. A Dask `client` spreads the work over its workers, which must see the model and the
        pictures under the same paths. `progress(done, total)` is called as pictures are done.
        """
        if checkpoint is None and output is not None:
            checkpoint = Path(output, _core.SCAN_FILE)
        request = ScanRequest(_patterns(layers), top, options, _labels(labels))
        asked = request.core_options(checkpoint or "", checkpoint_every, restart)
        scanner = _core.Scanner(self._core, data_set(pictures, classes), asked)
        return finish_scan(self._core, scanner, request, output, client, progress)

    def filters(self, layer: str = "") -> Filters:
        """Returns a layer's kernels. The default is the first layer, which is drawn in colour."""
        return Filters(_core.filters(self._core, layer))

    def _prepare(self, inputs: Inputs, options: RunOptions) -> _core.Job:
        job = self._core.prepare(core_inputs(inputs), core_options(options))
        warn_of(job.notes)
        return job

    def __repr__(self) -> str:
        return f"<cnnscope.Model {self.path.name!r}, {self.format}>"


def _is_folder(inputs: Inputs) -> bool:
    return isinstance(inputs, str | os.PathLike) and Path(inputs).is_dir()


def _usable(results: list[Result], inputs: Inputs) -> list[Result]:
    """A picture in a folder that cannot be read is left out. One that was named is an error."""
    for failure in filter(None, (result.failure for result in results)):
        if not _is_folder(inputs):
            raise _core.Error(failure)
        warnings.warn(failure, stacklevel=3)
    warn_of(results[0].notes)
    return [result for result in results if not result.failure]


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if _is_list(value) else [value]


def _patterns(layers: str | Sequence[str] | None) -> list[str]:
    if layers is not None and len(layers) == 0:
        raise _core.UsageError("`layers` is empty. Leave it out to get every layer")
    return [layers] if isinstance(layers, str) else list(layers or ())


def _labels(labels: FilePath | Iterable[str] | None) -> FilePath | list[str]:
    if labels is None or isinstance(labels, str | bytes | os.PathLike):
        return labels or ""
    if isinstance(labels, Mapping | set | frozenset):
        raise _core.UsageError("`labels` takes a file, or a list of names in the classes' order")
    return [str(label) for label in labels]


def load(
    model: FilePath | object,
    example: object = None,
    *,
    weights: FilePath | None = None,
    replace: Mapping[str, str] | None = None,
) -> Model:
    """Opens a model's file or checkpoint, or takes a snapshot of a live Keras or PyTorch model.

    A checkpoint of timm or transformers is a folder, or "hf:NAME" on the Hugging Face Hub. Nothing
    in a file is ever run. A live model is run, to check that the snapshot agrees with it. A PyTorch
    module of another library needs an `example`: a tensor, or a tuple of them, of the size that you
    will use. Its layers go by their module names.

    `weights` is for a .json architecture. `replace` replaces layers that cannot run with Keras
    layers: `{"lambda_1": "Rescaling(scale=0.5, offset=-1)"}`.
    """
    if not isinstance(model, str | os.PathLike) or is_checkpoint(model):
        if weights is not None:
            raise _core.UsageError("a live model has its own weights. Leave them out")
        # Here, because its imports take longer than most loads.
        from ._live import checked_snapshot, live_model

        model, name = checkpoint_module(model) if is_checkpoint(model) else (model, "")
        return checked_snapshot(live_model(model, example, name), replace or {})
    if example is not None:
        raise _core.UsageError("`example` is for a PyTorch module. Give pictures to `run`")
    return Model(_core.Model.load(model, weights or "", dict(replace or {}), ""))
