"""How loud the user is, how loud everything else is, and so how loud a sound must be to count."""

from collections import deque

SILENT_DB = -75.0
BLOCK = 20  # frames; about a syllable, so a block's peak is the level of whoever speaks in it
MARGIN_DB = 3.0
USER_RANGE_DB = 10.0


class Room:
    def __init__(self) -> None:
        self.noise_db = SILENT_DB
        self.threshold_db = SILENT_DB + MARGIN_DB
        self._user: deque[float] = deque(maxlen=15)
        self._others: deque[float] = deque(maxlen=15)
        self._block: list[float] = []
        self._voiced = False

    def hear(self, level: float, voiced: bool) -> None:
        self._block.append(level)
        self._voiced |= voiced
        if len(self._block) < BLOCK:
            return
        (self._user if self._voiced else self._others).append(max(self._block))
        self._block, self._voiced = [], False
        if self._others:
            self.noise_db = max(SILENT_DB, sorted(self._others)[len(self._others) // 2])
        self.threshold_db = self.noise_db + MARGIN_DB
        if self._user:
            self.threshold_db = min(self.threshold_db, max(self._user) - USER_RANGE_DB)
