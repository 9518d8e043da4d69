"""See what a convolutional network does to an image."""

from ._core import Error, Preprocessing, UsageError, __version__
from ._layers import Layers
from ._model import Model, load

__all__ = [
    "Error",
    "Layers",
    "Model",
    "Preprocessing",
    "UsageError",
    "__version__",
    "load",
]
