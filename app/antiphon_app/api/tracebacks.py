"""Ends a program on an uncaught AntiphonError with its message, and the program's own line that met it."""

import sys
import traceback
from functools import cache
from types import TracebackType

from antiphon.errors import AntiphonError
from antiphon.printable import printable


@cache
def shorten_tracebacks() -> None:
    """Leaves alone every other exception, and a program that has a hook of its own."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _report


def _report(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    if isinstance(error, AntiphonError):
        where = traceback.format_tb(frames, limit=1)
        print(*where, f"antiphon: {printable(error)}", sep="", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, frames)
