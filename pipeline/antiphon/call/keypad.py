"""Gathers the keys that a telephone's caller presses into one turn."""

from collections.abc import Callable
from functools import partial

from antiphon.tasks import Tasks

KEYS = frozenset("0123456789*#ABCD")
MOST_KEYS = 64


class Keypad:
    def __init__(self, tasks: Tasks, wait_s: float, finished: Callable[[str], None]) -> None:
        """`finished` gets the turn's text after a #, or once no key has come for `wait_s`."""
        self.keys = ""
        self._tasks = tasks
        self._wait_s = wait_s
        self._finished = finished
        self._presses = 0

    def press(self, key: str) -> None:
        self.keys += key
        self._presses += 1
        if key == "#" or len(self.keys) == MOST_KEYS:
            self._finish(self._presses)
        else:
            self._tasks.call_later(self._wait_s, partial(self._finish, self._presses))

    def _finish(self, presses: int) -> None:
        if presses == self._presses:
            keys, self.keys = self.keys, ""
            self._finished(f"[The caller pressed these keys: {keys}]")
