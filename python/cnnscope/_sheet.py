"""A picture of one layer."""

from ._core import ScanFigure
from ._core import Sheet as CoreSheet
from ._inputs import FilePath


class Drawing:
    """A finished picture, which shows itself in a notebook."""

    _core: CoreSheet | ScanFigure

    def png(self) -> bytes:
        """The contents of a PNG file."""
        return self._core.png()

    def save(self, path: FilePath) -> None:
        """Writes a PNG file."""
        self._core.save(path)

    def _repr_png_(self) -> bytes:
        return self.png()


class Sheet(Drawing):
    """A picture of one layer, made by `Layers.sheet`. It shows itself in a notebook."""

    _core: CoreSheet

    def __init__(self, core: CoreSheet) -> None:
        self._core = core

    @property
    def height(self) -> int:
        """In pixels."""
        return self._core.height

    @property
    def width(self) -> int:
        """In pixels."""
        return self._core.width

    @property
    def dead(self) -> list[int]:
        """The channels that are zero everywhere, but for rounding noise."""
        return self._core.dead

    @property
    def constant(self) -> list[int]:
        """The channels that are some other constant, but for rounding noise."""
        return self._core.constant

    def __repr__(self) -> str:
        return f"<cnnscope.Sheet: {self.height}x{self.width}>"
