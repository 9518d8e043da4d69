"""A picture of one layer."""

from . import _core
from ._drawing import Drawing


class Sheet(Drawing[_core.Sheet]):
    """A picture of one layer, made by `Layers.sheet`. It shows itself in a notebook."""

    @property
    def height(self) -> int:
        """The sheet's height in pixels."""
        return self._core.height

    @property
    def width(self) -> int:
        """The sheet's width in pixels."""
        return self._core.width

    @property
    def dead(self) -> list[int]:
        """The channels that are zero everywhere, apart from rounding noise."""
        return self._core.dead

    @property
    def constant(self) -> list[int]:
        """The channels that are some other constant, apart from rounding noise."""
        return self._core.constant

    def __repr__(self) -> str:
        return f"<cnnscope.Sheet: {self.height}x{self.width}>"
