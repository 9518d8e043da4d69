"""What every result with a figure can do."""

from typing import Generic, TypeVar

from . import _core
from ._inputs import FilePath

Core = TypeVar("Core", bound=_core.Figure)


class Drawing(Generic[Core]):
    def __init__(self, core: Core, threads: int = 0) -> None:
        self._core = core
        self._threads = threads

    def png(self) -> bytes:
        """The figure, as the contents of a PNG file."""
        return self._core.png(self._threads)

    def svg(self) -> str:
        """The figure, as the contents of an SVG file in which the text stays text."""
        return self._core.svg(self._threads)

    def save(self, path: FilePath) -> None:
        """Writes the figure to a .png or .svg file, or a result's numbers to a .npy file."""
        self._core.save(path, self._threads)

    def _repr_png_(self) -> bytes:
        return self.png()
