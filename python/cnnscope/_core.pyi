import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__version__: str

class Error(ValueError): ...
class UsageError(Error): ...

class Input:
    @staticmethod
    def file(path: str | os.PathLike[str], name: str, /) -> Input: ...
    @staticmethod
    def picture(pixels: NDArray[Any], name: str, changes: Sequence[str], /) -> Input: ...
    @staticmethod
    def array(array: ArrayLike, name: str, was_uint8: bool, /) -> Input: ...

class PixelOptions: ...

class PictureOptions:
    mask: Sequence[Sequence[float]]
    preprocess: str
    mean: Sequence[float]
    std: Sequence[float]
    rgb: bool
    bgr: bool
    size: Sequence[int]
    fit: str
    crop_fraction: float | None
    resize: str
    window: Sequence[float]
    as_stored: bool
    pixels: PixelOptions
    exactly: Preprocessing | None

class RunOptions:
    picture: PictureOptions
    task: str
    zero: dict[str, list[int]]
    def set_values(self, layer: str, values: object, /) -> None: ...
    def __init__(self, picture: PictureOptions, threads: int, /) -> None: ...

class Note:
    text: str
    warns: bool

class Preprocessing:
    name: str
    mean: list[float]
    std: list[float]
    bgr: bool
    reason: str
    guessed: bool
    order_guessed: bool
    fit: str
    resize: str

def suggestion(typed: str, known: Sequence[str], /) -> str: ...

class LayerValues:
    def array(self) -> NDArray[Any]: ...

class Job:
    preprocessing: Preprocessing
    threads: int
    notes: list[Note]
    def inputs(self) -> list[NDArray[np.float32]]: ...
    def names(self) -> list[str]: ...
    def outputs(self) -> list[str]: ...
    def skipped(self, patterns: Sequence[str], /) -> dict[str, str]: ...
    def run(self, patterns: Sequence[str], /) -> dict[str, LayerValues]: ...

class Figure:
    def png(self, threads: int, /) -> bytes: ...
    def svg(self, threads: int, /) -> str: ...
    def save(self, path: str | os.PathLike[str], threads: int, /) -> None: ...

class Sheet(Figure):
    height: int
    width: int
    dead: list[int]
    constant: list[int]

def draw_sheet(
    job: Job,
    layer: LayerValues,
    layout: str,
    normalize: str,
    cmap: str,
    bare: bool,
    slice: int | None,
    item: int,
    channels: Sequence[int],
    columns: int | None,
    /,
) -> Sheet: ...

class SummaryTable:
    heading: list[str]
    columns: list[str]
    rows: list[list[str]]
    footing: list[str]

class Report:
    html: str
    thinned: str
    def save(self, path: str | os.PathLike[str], /) -> None: ...

def report(
    model: Model,
    inputs: Sequence[Input],
    options: RunOptions,
    labels: str | os.PathLike[str] | Sequence[str],
    megabytes: float,
    /,
) -> Report: ...

class Server:
    notes: list[Note]
    port: int
    address: str
    def __init__(
        self,
        model: Model,
        inputs: Sequence[Input],
        options: RunOptions,
        labels: str | os.PathLike[str] | Sequence[str],
        scan: str | os.PathLike[str],
        port: int,
        /,
    ) -> None: ...
    def launch_address(self) -> str: ...
    def frame_address(self) -> str: ...
    def close(self) -> None: ...

class Summary:
    warnings: list[Note]
    def __init__(
        self, model: Model, options: RunOptions, layers: Sequence[str], profile: bool, /
    ) -> None: ...
    def table(self) -> SummaryTable: ...
    def text(self, width: int, /) -> str: ...
    def json(self) -> str: ...
    def csv(self) -> str: ...

def receptive_field(
    model: Model, layer: str, at: Sequence[int], channel: int, size: Sequence[int], input: str, /
) -> tuple[list[int], list[int]]: ...

class Model:
    path: Path
    format: str
    @staticmethod
    def load(
        path: str | os.PathLike[str],
        weights: str | os.PathLike[str],
        replace: Mapping[str, str],
        name: str,
        /,
    ) -> Model: ...
    def inputs(self) -> dict[str, list[int]]: ...
    def prepare(self, inputs: Sequence[Input], options: RunOptions, /) -> Job: ...

def supported_layers(format: str, /) -> list[tuple[str, list[str]]]: ...

_Floats = NDArray[np.float32]
_Indices = NDArray[np.int32]
_Options = tuple[object, ...]
_Solved = tuple[_Floats, float, bool, bool, float, bool, str, int]

def conv(x: ArrayLike, kernel: ArrayLike, bias: ArrayLike | None, o: _Options, /) -> _Floats: ...
def depthwise_conv(
    x: ArrayLike, k: ArrayLike, bias: ArrayLike | None, o: _Options, /
) -> _Floats: ...
def pointwise_conv(
    x: ArrayLike, k: ArrayLike, bias: ArrayLike | None, threads: int, /
) -> _Floats: ...
def separable_conv(
    x: ArrayLike, first: ArrayLike, second: ArrayLike, bias: ArrayLike | None, o: _Options, /
) -> _Floats: ...
def conv_transpose(
    x: ArrayLike, kernel: ArrayLike, bias: ArrayLike | None, o: _Options, size: _Options, /
) -> _Floats: ...
def max_pool(x: ArrayLike, o: _Options, /) -> _Floats: ...
def max_pool_with_switches(x: ArrayLike, o: _Options, /) -> tuple[_Floats, _Indices]: ...
def average_pool(x: ArrayLike, o: _Options, /) -> _Floats: ...
def average_pool_adjoint(y: ArrayLike, o: _Options, /) -> _Floats: ...
def max_unpool(x: ArrayLike, switches: _Indices, o: _Options, /) -> _Floats: ...
def upsample(x: ArrayLike, o: _Options, /) -> _Floats: ...
def upsample_adjoint(y: ArrayLike, o: _Options, /) -> _Floats: ...
def nearest_unpool(x: ArrayLike, size: object, threads: int, /) -> _Floats: ...
def bed_of_nails_unpool(x: ArrayLike, size: object, threads: int, /) -> _Floats: ...
def pixel_shuffle(x: ArrayLike, size: object, order: str, threads: int, /) -> _Floats: ...
def pixel_unshuffle(x: ArrayLike, size: object, order: str, threads: int, /) -> _Floats: ...
def conv_matrix(
    kernel: ArrayLike, shape: object, o: _Options, /
) -> tuple[_Floats, _Indices, _Indices, int, int]: ...
def deconvolve(
    y: ArrayLike,
    kernel: ArrayLike,
    shape: object,
    o: _Options,
    regularization: float,
    tolerance: float,
    iterations: int,
    /,
) -> _Solved: ...
def estimate_kernel(
    x: ArrayLike, y: ArrayLike, size: object, o: _Options, regularization: float, /
) -> _Solved: ...

class _Drawn(Figure):
    def array(self) -> NDArray[np.float32]: ...

class ExplainOptions:
    method: str
    layer: str
    channels: Sequence[int]
    count: int | None
    at: Sequence[Sequence[int]]
    class_index: int | None
    class_name: str | None
    box: int | None
    threshold: float | None
    region: Sequence[float]
    like: Input | None
    labels: str | os.PathLike[str] | Sequence[str]
    scores: str
    input: str
    smooth: int
    noise: float
    steps: int | None
    seed: int
    patch: int | None
    step: int | None
    score: bool
    def set_rise_masks(self, masks: object, /) -> None: ...

class Region:
    first: list[int]
    size: list[int]

class Unit:
    channel: int
    at: list[int]
    activation: float
    field: Region

class Predicted(Figure):
    failure: str
    notes: list[Note]
    def before(self) -> Predicted | None: ...
    def json(self) -> str: ...
    def text(self) -> list[str]: ...
    def mask(self) -> NDArray[np.float32] | None: ...
    def picture(self) -> NDArray[np.float32] | None: ...
    def values(self) -> dict[str, NDArray[np.float32]]: ...

def predict(
    model: Model,
    inputs: Sequence[Input],
    options: RunOptions,
    labels: str | os.PathLike[str] | Sequence[str],
    threshold: float | None,
    /,
) -> list[Predicted]: ...

class Faithfulness:
    deletion: float
    insertion: float
    random_deletion: float
    random_insertion: float

class Comparison:
    explanations: list[Explanation]
    notes: list[Note]
    failure: str

def draw_comparison(pictures: Sequence[Comparison], threads: int, /) -> Figure: ...
def compare(
    model: Model,
    inputs: Sequence[Input],
    run: RunOptions,
    options: ExplainOptions,
    methods: Sequence[str],
    classes: Sequence[int | str],
    style: HeatStyle,
    progress: Callable[[int, int], object] | None,
    /,
) -> list[Comparison]: ...

class HeatStyle:
    cmap: str
    opacity: float
    def check(self) -> None: ...

class Explanation(_Drawn):
    style: HeatStyle
    module: str
    confidence: float | None
    score: Faithfulness | None
    box: list[float] | None
    def heat(self) -> NDArray[np.float32]: ...
    method: str
    layer: str
    target: str
    class_index: int | None
    units: list[Unit]
    effective_field: Region
    all_zero: bool
    preprocessing: Preprocessing
    notes: list[Note]

class InvertOptions:
    def __init__(
        self, layers: Sequence[str], input: str, steps: int, smoothness: float, /
    ) -> None: ...

class Reconstruction:
    layer: str
    deconvolved: bool
    psnr: float
    feature_error: float

class Inversion(_Drawn):
    layers: list[Reconstruction]

class Filters(_Drawn):
    layer: str

def explain(
    job: Job, options: ExplainOptions, progress: Callable[[int, int], object] | None, /
) -> Explanation: ...
def invert(
    job: Job, options: InvertOptions, progress: Callable[[int, int], object] | None, /
) -> Inversion: ...
def filters(model: Model, layer: str, /) -> Filters: ...

DIFF_TOLERANCE: float

class DiffSubject:
    @staticmethod
    def file(path: str | os.PathLike[str], /) -> DiffSubject: ...
    @staticmethod
    def model(model: Model, /) -> DiffSubject: ...
    @staticmethod
    def arrays(name: str, arrays: Sequence[tuple[str, ArrayLike]], /) -> DiffSubject: ...

class DiffTable:
    heading: list[str]
    columns: list[str]
    rows: list[list[str]]
    unpaired: list[str]
    verdict: list[str]

class Diff(Figure):
    def __init__(
        self,
        a: DiffSubject,
        b: DiffSubject,
        inputs: Sequence[Input],
        options: RunOptions,
        tolerance: float,
        preprocess_b: str,
        layer: str,
        pair: Mapping[str, str],
        progress: Callable[[int, int], object] | None,
        /,
    ) -> None: ...
    preprocessing: Preprocessing
    notes: list[Note]
    def table(self) -> DiffTable: ...
    def text(self, width: int, /) -> str: ...
    def json(self) -> str: ...
    def difference(self) -> NDArray[np.float32]: ...

SCAN_FILE: str

class DataSet:
    @staticmethod
    def folder(path: str | os.PathLike[str], /) -> DataSet: ...
    @staticmethod
    def files(paths: Sequence[str | os.PathLike[str]], classes: Sequence[bytes], /) -> DataSet: ...

class ScanOptions:
    labels: str | os.PathLike[str] | list[str]
    predicts: bool | None
    follows_positions: bool
    def __init__(
        self,
        run: RunOptions,
        layers: Sequence[str],
        top: int,
        checkpoint: str | os.PathLike[str],
        seconds: float,
        restart: bool,
        /,
    ) -> None: ...

class ScanDrawing:
    def __init__(
        self, layers: Sequence[str], channels: int | None, method: str, threads: int, /
    ) -> None: ...

class Scan:
    pixels: PixelOptions
    fingerprint: int
    follows_positions: bool
    predicts: bool
    top: int
    size: list[int]
    preprocessing: Preprocessing
    root: Path
    @staticmethod
    def load(path: str | os.PathLike[str], /) -> Scan: ...
    @staticmethod
    def decode(stored: bytes, /) -> Scan: ...
    @staticmethod
    def merge(parts: Sequence[Scan], /) -> Scan: ...
    def save(self, path: str | os.PathLike[str], /) -> None: ...
    def encode(self) -> bytes: ...
    def require_pictures(self) -> None: ...
    def classes(self) -> list[str]: ...
    def pixel_notes(self) -> list[Note]: ...
    def pictures(self) -> list[tuple[str, int, bool, str]]: ...
    def names(self) -> list[str]: ...
    def layer(self, number: int, /) -> dict[str, Any]: ...
    def evaluation(self) -> dict[str, Any]: ...
    def findings(
        self,
    ) -> list[
        tuple[str, str, list[tuple[str, str, list[int], list[int]]], list[str], list[int]]
    ]: ...

class Scanner:
    notes: list[Note]
    def __init__(self, model: Model, data: DataSet, options: ScanOptions, /) -> None: ...
    def add(self, part: Scan, /) -> None: ...
    def run(self, progress: Callable[[int, int], object] | None, /) -> None: ...
    def find_shortcuts(self) -> list[Note]: ...
    def checkpoint(self) -> None: ...
    def result(self) -> Scan: ...
    def skipped(self) -> dict[str, str]: ...

def model_origin(model: Model, /) -> tuple[str, str, dict[str, str], str, bytes]: ...
def check_scan_output(
    scan: Scan, folder: str | os.PathLike[str], drawing: ScanDrawing, /
) -> None: ...
def find_shortcuts(model: Model, scan: Scan, threads: int, /) -> list[Note]: ...
def mistakes_sheet(model: Model, scan: Scan, threads: int, /) -> Figure: ...
def class_cams(
    model: Model, scan: Scan, threads: int, /
) -> list[tuple[str, NDArray[np.float32]]]: ...
def scan_evidence(
    model: Model, scan: Scan, layer: int, channel: int, drawing: ScanDrawing, /
) -> list[tuple[list[int], list[int], NDArray[np.float32], NDArray[np.float32] | None]]: ...
def scan_sheet(
    model: Model, scan: Scan, layer: int, channels: Sequence[int], drawing: ScanDrawing, /
) -> Figure: ...
def write_scan(
    model: Model,
    scan: Scan,
    folder: str | os.PathLike[str],
    drawing: ScanDrawing,
    progress: Callable[[int, int], object] | None,
    /,
) -> list[Note]: ...
