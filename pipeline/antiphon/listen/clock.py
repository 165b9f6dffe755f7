"""Relates the microphone's samples to the event loop's time."""

from collections import deque

from antiphon.audio.pcm import LISTEN_RATE

ALIGN_WINDOW_S = 2.0  # short, so that a drifting or restarted microphone is followed
JITTER_WINDOW_S = 15.0
LONGEST_JITTER_S = 1.0  # anything later than this is a microphone that was off


class _RecentMax:
    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._falling: deque[tuple[float, float]] = deque()

    def add(self, now: float, value: float) -> float:
        while self._falling and self._falling[-1][1] <= value:
            self._falling.pop()
        self._falling.append((now, value))
        while self._falling[0][0] < now - self._window_s:
            self._falling.popleft()
        return self._falling[0][1]


class InputClock:
    """Packets can be late but never early, so the earliest of the recent ones shows the true alignment."""

    def __init__(self, now: float) -> None:
        self.jitter_s = 0.0
        self.lateness_s = 0.0  # of the last packet
        self.last_arrival = now
        self._is_running = False
        self._zero = now  # when the first sample was recorded
        self._earliest = _RecentMax(ALIGN_WINDOW_S)
        self._latest = _RecentMax(JITTER_WINDOW_S)

    def is_stopped(self, now: float) -> bool:
        """Whether the next packet will set the clock afresh."""
        return not self._is_running or now - self.last_arrival > ALIGN_WINDOW_S

    def arrived(self, total_samples: int, now: float) -> None:
        self._is_running = True
        zero = now - total_samples / LISTEN_RATE
        self._zero = -self._earliest.add(now, -zero)
        self.lateness_s = zero - self._zero
        self.jitter_s = self._latest.add(now, self.lateness_s if self.lateness_s < LONGEST_JITTER_S else 0)
        self.last_arrival = now

    def time_of(self, sample: int) -> float:
        return self._zero + sample / LISTEN_RATE

    def sample_at(self, time: float) -> int:
        return round((time - self._zero) * LISTEN_RATE)
