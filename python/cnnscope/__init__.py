"""See what a convolutional network does to an image."""

from ._core import Error, Preprocessing, UsageError, __version__
from ._layers import Layers
from ._model import Model, load
from ._sheet import Sheet

__all__ = [
    "Error",
    "Layers",
    "Model",
    "Preprocessing",
    "Sheet",
    "UsageError",
    "__version__",
    "load",
]
