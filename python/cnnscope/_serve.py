"""The live viewer."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from typing import Any

from . import _core

# The open servers by port. They keep running whether or not the caller keeps them.
_open: dict[int, Server] = {}


class Server:
    """The live viewer that `Model.serve` starts. It shows itself in a notebook.

    It runs in the background until it is closed. Use it in a `with` block to close it at the end.
    """

    def __init__(self, core: _core.Server) -> None:
        self._core = core
        self._url, self._port = core.address, core.port
        self._closed = threading.Event()
        self._shown_in_cell: int | None = None
        _open[self._port] = self

    @property
    def url(self) -> str:
        """The page's address. Keep it private, because it holds the token that gives access."""
        return self._url

    @property
    def port(self) -> int:
        """The port that it listens on, at 127.0.0.1."""
        return self._port

    @property
    def closed(self) -> bool:
        """Whether it has been closed."""
        return self._closed.is_set()

    def wait(self) -> None:
        """Blocks until you press Ctrl-C or another thread closes the viewer."""
        with contextlib.suppress(KeyboardInterrupt):
            self._closed.wait()

    def close(self) -> None:
        """Stops the server, and frees its port and its memory."""
        self._core.close()
        if _open.get(self._port) is self:
            _open.pop(self._port, None)
        self._closed.set()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        # A notebook saves this text, so it leaves out the token.
        return f"<cnnscope.Server on port {self._port}{', closed' if self.closed else ''}>"

    def _repr_html_(self) -> str | None:
        if self.closed:
            return None
        address = self._core.frame_address()
        return (
            f'<iframe title="cnnscope" src="{address}" allow="camera; fullscreen" '
            'style="width: 100%; height: 720px; border: 1px solid #8884; border-radius: 8px">'
            f'</iframe><p><a href="{address}" target="_blank" rel="noreferrer">'
            "Open the viewer in its own tab</a>. If this notebook runs on another machine, "
            f"forward port {self._port} from it, or use <code>model.view()</code>.</p>"
        )

    def _ipython_display_(self) -> None:
        """Shows it once in a cell, although `serve` and the cell's last line both ask for that."""
        shell = _notebook()
        if shell is None:
            print(self)
        elif self._shown_in_cell != shell.execution_count:
            self._shown_in_cell = shell.execution_count
            bundle = {"text/plain": repr(self), "text/html": self._repr_html_() or "Closed."}
            sys.modules["IPython.display"].display(bundle, raw=True)

    def _announce(self, browser: bool | None) -> None:
        in_notebook = _notebook() is not None
        if in_notebook:
            self._ipython_display_()
        else:
            print(f"The viewer is at {self._url}", file=sys.stderr, flush=True)
        # Without a display, a text browser would take over the terminal.
        has_display = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
        if browser or (browser is None and has_display and not in_notebook):
            import webbrowser

            # Some browsers do not return until they are closed.
            address = self._core.launch_address()
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()


def free_port(port: int) -> None:
    """Closes an earlier viewer on this port, so that a notebook's cell can be run again."""
    if earlier := _open.get(port):
        earlier.close()


def _notebook() -> Any:
    """The shell of the Jupyter kernel that this runs in, or None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


@atexit.register
def _outlast_script() -> None:
    """A script that leaves a viewer open ends when its user is done with the page."""
    is_interactive = hasattr(sys, "ps1") or sys.flags.interactive or _notebook() is not None
    has_failed = hasattr(sys, "last_value")
    try:
        if _open and not is_interactive and not has_failed:
            print(
                "The viewer is still open. Press Ctrl-C to close it.", file=sys.stderr, flush=True
            )
            with contextlib.suppress(KeyboardInterrupt):
                for server in list(_open.values()):
                    server._closed.wait()
    finally:
        for server in list(_open.values()):
            server.close()


# A forked child has none of its parent's servers.
os.register_at_fork(after_in_child=_open.clear)
