"""See what a vision network does to a picture."""

from . import ops
from ._convert import convert
from ._core import Error, Faithfulness, Preprocessing, UsageError, __version__
from ._diff import Diff, diff
from ._explain import Comparison, Explanation, Filters, Inversion, Unit
from ._layers import Layers
from ._model import Model, load
from ._picture import Picture
from ._predict import ClassScore, Detection, Prediction
from ._report import Report
from ._scan import Scan
from ._scan_parts import Finding, Hit, ScannedLayer, ScanPrediction, ScanSheet
from ._serve import Server
from ._sheet import Sheet
from ._summary import Summary

__all__ = [
    "ClassScore",
    "Comparison",
    "Detection",
    "Diff",
    "Error",
    "Explanation",
    "Faithfulness",
    "Filters",
    "Finding",
    "Hit",
    "Inversion",
    "Layers",
    "Model",
    "Picture",
    "Prediction",
    "Preprocessing",
    "Report",
    "Scan",
    "ScanPrediction",
    "ScanSheet",
    "ScannedLayer",
    "Server",
    "Sheet",
    "Summary",
    "Unit",
    "UsageError",
    "__version__",
    "convert",
    "diff",
    "load",
    "ops",
]
