"""The viewer as one page."""

from html import escape

from . import _core
from ._inputs import FilePath


class Report:
    """The viewer as a page that works offline, made by `Model.view`. It shows in a notebook."""

    def __init__(self, core: _core.Report) -> None:
        self._core = core

    @property
    def html(self) -> str:
        """The whole page."""
        return self._core.html

    @property
    def thinned(self) -> str:
        """What was left out to keep the page small; empty where nothing was."""
        return self._core.thinned

    def save(self, path: FilePath) -> None:
        """Writes an HTML file."""
        self._core.save(path)

    def _repr_html_(self) -> str:
        return (
            '<iframe title="cnnscope" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 680px; border: 1px solid #8884; border-radius: 8px" '
            f'srcdoc="{escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<cnnscope.Report: {len(self.html) / 1e6:.1f} MB>"
