"""A picture of one layer."""

from . import _core
from ._drawing import Drawing


class Sheet(Drawing[_core.Sheet]):
    """A picture of one layer, made by `Layers.sheet`. It shows itself in a notebook."""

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
