"""A picture of one layer."""

from . import _core
from ._inputs import FilePath


class Sheet:
    """A picture of one layer, made by `Layers.sheet`. It shows itself in a notebook."""

    def __init__(self, core: _core.Sheet) -> None:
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

    def png(self) -> bytes:
        """The contents of a PNG file."""
        return self._core.png()

    def save(self, path: FilePath) -> None:
        """Writes a PNG file."""
        self._core.save(path)

    def _repr_png_(self) -> bytes:
        return self.png()

    def __repr__(self) -> str:
        return f"<cnnscope.Sheet: {self.height}x{self.width}>"
