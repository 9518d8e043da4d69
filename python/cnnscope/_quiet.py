"""Keeps other libraries' progress bars, logs and warnings from the user."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator

from ._core import Error


@contextlib.contextmanager
def failing_as(problem: str) -> Iterator[None]:
    """Prints nothing, and turns any exception but ours into an Error that starts so."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(contextlib.redirect_stdout(io.StringIO()))
        undo.enter_context(contextlib.redirect_stderr(io.StringIO()))
        undo.enter_context(warnings.catch_warnings())
        undo.callback(logging.disable, logging.root.manager.disable)
        warnings.simplefilter("ignore")
        logging.disable()
        try:
            yield
        except Error:
            raise
        except Exception as error:
            raise Error(f"{problem}: {first_line(error)}") from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
