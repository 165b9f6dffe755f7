"""Passes the microphone through untouched until it measures an echo path, then cancels the echo."""

import statistics
from collections import deque

import numpy as np

from antiphon.audio.echo.canceller import Canceller
from antiphon.audio.echo.finder import EARLIEST, HOP, LATEST, WINDOW, DelayFinder
from antiphon.audio.echo.playback import Playback
from antiphon.audio.pcm import LISTEN_RATE, Samples, level_db, silence

NO_ECHO_DB = -100.0
_FRAME = 160
_FOUND = 8.0
_AUDIBLE_DB = -45.0
_LEAD = 480
_DECAY_DB = 0.8
_MARGIN = -10
_EARLY = 6


class EchoGuard:
    def __init__(self) -> None:
        self._playback = Playback()
        self._finder = DelayFinder()
        self._canceller: Canceller | None = None
        self._heard = silence(WINDOW)
        self._now = 0
        self._first_sound: int | None = None
        self._delay = 0
        self._score = 0.0
        self._envelope = NO_ECHO_DB
        self._gains: deque[float] = deque([0.0], 50)
        self._taught = self._missed = 0

    @property
    def armed(self) -> bool:
        return self._canceller is not None

    @property
    def settled(self) -> bool:
        if self.armed:
            return self._taught >= 50
        return self._first_sound is None or self._now - self._first_sound > LATEST + 6 * HOP

    def played(self, samples: Samples, at: int) -> None:
        self._playback.add(samples, at)

    def dropped(self, at: int) -> None:
        self._playback.drop_from(at)

    def process(self, frame: Samples) -> tuple[Samples, float]:
        self._now += len(frame)
        self._playback.forget_before(self._now - LATEST - LISTEN_RATE // 2)
        if not self._playback:
            return frame, NO_ECHO_DB
        self._heard = np.concatenate([self._heard[len(frame) :], frame])
        if self._now % HOP == 0:
            self._search()
        if self._canceller is None:
            return frame, NO_ECHO_DB
        played = self._playback.read(self._now - _FRAME - self._delay + _LEAD, _FRAME)
        level = level_db(played)
        self._envelope = max(level, self._envelope - _DECAY_DB)
        if self._envelope > _AUDIBLE_DB:
            self._taught += 1
            self._missed = 0 if self._score > _FOUND else self._missed + 1
            gain = level_db(frame) - self._envelope
            if self._score > _FOUND or gain < statistics.median(self._gains):
                self._gains.append(gain)
        cleaned = self._canceller.process(frame, played)
        if self._missed > 1000:
            self._canceller = None
        margin = _MARGIN if self.settled else _EARLY
        return cleaned, max(NO_ECHO_DB, self._envelope + statistics.median(self._gains) + margin)

    def _search(self) -> None:
        played = self._playback.read(self._now - WINDOW - EARLIEST, WINDOW)
        if self._first_sound is None and level_db(played) > _AUDIBLE_DB:
            self._first_sound = self._now
        delay, self._score = self._finder.push(self._heard, played)
        if self._score > _FOUND and (self._canceller is None or abs(delay - self._delay) > HOP):
            self._delay = delay
            self._canceller = self._canceller or Canceller()
            self._taught = self._missed = 0
