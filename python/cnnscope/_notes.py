"""The lines that the library has for a user."""

import sys
import warnings
from collections.abc import Iterable

from . import _core


def texts(notes: Iterable[_core.Note]) -> list[str]:
    return [note.text for note in notes]


def warn_of(notes: Iterable[_core.Note]) -> None:
    """Gives those that must not be missed as warnings, from the line that called this package."""
    for note in notes:
        if note.warns:
            frame, level = sys._getframe(), 1
            while frame.f_back and frame.f_globals.get("__package__") == __package__:
                frame, level = frame.f_back, level + 1
            warnings.warn(note.text, stacklevel=level)
