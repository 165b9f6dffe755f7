"""The state of the process that a turn shared with others."""

import asyncio
import os
from collections import deque

from antiphon.notes import Notes

PULSE_S = 0.05
CROWD = 4  # calls
CORES = os.cpu_count() or 1  # of the whole machine, which is what the load average covers


class Vitals:
    def __init__(self) -> None:
        self.calls = 0
        self._open_turns = 0
        self._cold = True
        self._lags: deque[tuple[float, float]] = deque()  # (when, seconds), each smaller than the one before
        self._pulse: asyncio.TimerHandle | None = None

    def is_crowded(self) -> bool:
        """Whether there are enough calls for audio to be worth handling in larger pieces."""
        return self.calls >= CROWD

    def call_started(self) -> None:
        self.calls += 1

    def call_ended(self) -> None:
        self.calls -= 1

    def turn_opened(self) -> None:
        self._open_turns += 1
        if self._pulse is None:
            self._beat(asyncio.get_running_loop().time())

    def turn_closed(self, since: float) -> Notes:
        self._open_turns -= 1
        if self._pulse and not self._open_turns:
            self._pulse.cancel()
            self._pulse = None
        cold, self._cold = self._cold, False
        lag = next((lag for when, lag in self._lags if when >= since), 0)
        notes: Notes = {
            "concurrent_calls": self.calls,
            "loop_lag_ms": round(lag * 1000, 1),
            "cold_start": cold,
        }
        if hasattr(os, "getloadavg"):  # not on Windows
            notes["machine_load"] = round(os.getloadavg()[0] / CORES, 2)
        return notes

    def _beat(self, due: float) -> None:
        loop = asyncio.get_running_loop()
        now = loop.time()
        while self._lags and self._lags[-1][1] <= max(now - due, 0):
            self._lags.pop()
        self._lags.append((now, max(now - due, 0)))
        self._pulse = loop.call_at(now + PULSE_S, self._beat, now + PULSE_S)
