"""Passes the microphone through untouched until it measures an echo path, then takes the echo out."""

import numpy as np

from antiphon.audio.echo.finder import DELAYS, EARLIEST, HOP, LATEST, SILENT_POWER, WINDOW, DelayFinder
from antiphon.audio.echo.playback import EchoReference
from antiphon.audio.echo.separator import FRAME, HISTORY, LEAD, Separator, slide
from antiphon.audio.pcm import Samples, level_db, silence

NO_ECHO_DB = -100.0

# Scores of the delay finder. Unrelated sounds reach about 6 at the best of all delays, and 3 at a given one.
_FOUND = 8.0
_LIKELY = 4.0
_UNLIKELY = 1.8  # an echo has passed this by the time that it has sounded like a voice for 60 ms

_AUDIBLE_DB = -45.0  # playback quieter than this proves nothing about a path
_FIRST_ECHO_BY = LATEST + 6 * HOP
_LOST_AFTER = 25  # searches during audible playback that found no echo


class EchoGuard:
    """One call's echo handling, at 16 kHz. Positions are in samples since the microphone's first frame."""

    def __init__(self) -> None:
        self._playback = EchoReference()
        self._finder = DelayFinder()
        self._separator: Separator | None = None  # while an echo is being heard
        self._heard = silence(WINDOW)
        self._now = 0
        self._first_sound: int | None = None
        self._delay: int | None = None  # outlasts the echo, which may come back with the next reply
        self._confirmed = False  # this separator has heard the echo that it was started for
        self._best = 0.0  # of the latest scores
        self._misses = 0

    @property
    def armed(self) -> bool:
        """An echo path has been measured."""
        return self._delay is not None

    @property
    def hears_no_echo(self) -> bool:
        """The latest sound is nothing like the playback, and no echo has been heard before."""
        return not self.armed and self._best < _UNLIKELY

    @property
    def settled(self) -> bool:
        """False while the user cannot yet be told from echo."""
        if self._separator:
            return self._separator.learnt or not self._playback
        return self._first_sound is None or self._now - self._first_sound > _FIRST_ECHO_BY

    def played(self, samples: Samples, at: int) -> None:
        """The client is expected to start playing `samples` at `at`."""
        if self._delay is not None and self._separator is None and at > self._playback.end + HOP:
            # A client's own canceller may leak only at the start of each reply, too briefly to be found.
            self._start_separating(self._delay)
            self._confirmed = False
        if self._separator and not self._playback:
            self._separator.clear()
        self._playback.add(samples, at)

    def dropped(self, at: int) -> None:
        """The client threw away whatever was to play from `at` on."""
        self._playback.drop_from(at)

    def has_work_in(self, frames: Samples) -> bool:
        """Not if nothing was played, nor if all of it is too faint to search, as it is behind a headset."""
        if not self._playback or self._separator or self._first_sound is None:
            return bool(self._playback)
        hops = frames[: len(frames) // HOP * HOP].reshape(-1, HOP)
        return len(hops) < 2 or float((hops * hops).sum(axis=1).max()) > SILENT_POWER * HOP

    def process_all(self, frames: Samples) -> tuple[Samples, list[float]]:
        """Like `process`, for several frames end to end."""
        if not self.has_work_in(frames):
            before, self._now = self._now, self._now + len(frames)
            if self._playback:
                self._playback.forget_before(self._now - LATEST - HISTORY)
                self._finder.skip(self._now // HOP - before // HOP)
                self._heard, self._best = frames[-WINDOW:], 0
            return frames, [NO_ECHO_DB] * (len(frames) // FRAME)
        cleaned, levels = zip(*map(self.process, frames.reshape(-1, FRAME)), strict=True)
        return np.concatenate(cleaned), list(levels)

    def process(self, frame: Samples) -> tuple[Samples, float]:
        """Clean the microphone's next 10 ms; also return the level that echo may still have in it."""
        self._now += FRAME
        if not self._playback:
            return frame, NO_ECHO_DB
        self._playback.forget_before(self._now - LATEST - HISTORY)
        self._heard = slide(self._heard, frame)
        if self._now % HOP == 0:
            self._search()
        if self._separator and self._delay is not None:
            played = self._playback.read(self._now - FRAME - self._delay + LEAD, FRAME)
            cleaned, echo_db = self._separator.process(frame, played)
            return cleaned, max(echo_db, NO_ECHO_DB)
        # The first syllable of a new echo would pass for a voice before there is proof enough to arm.
        return frame, level_db(frame) + 6 if self._best > _LIKELY else NO_ECHO_DB

    def _search(self) -> None:
        if self._first_sound is None and level_db(self._soon_played(WINDOW)) > _AUDIBLE_DB:
            self._first_sound = self._now
        scores = self._finder.push(self._heard, self._soon_played)
        best, delay = scores.max(), int(DELAYS[scores.argmax()])
        self._best = float(best)
        if self._separator is None or self._delay is None:
            if best > _FOUND:
                self._start_separating(delay)
            return
        here = scores[(self._delay - EARLIEST) // HOP]
        if best > max(_FOUND, 1.5 * here):
            if abs(delay - self._delay) > 2 * HOP:  # more than drift or a mistimed start: another path
                self._start_separating(delay)
            self._delay = delay
        if here > _LIKELY:
            self._misses, self._confirmed = 0, True
        elif level_db(self._playback.read(self._now - WINDOW - self._delay, WINDOW)) > _AUDIBLE_DB:
            self._misses += 1
            if self._misses > _LOST_AFTER:
                self._separator = None
                if not self._confirmed:
                    self._delay = None

    def _soon_played(self, count: int) -> Samples:
        return self._playback.read(self._now - EARLIEST - count, count)

    def _start_separating(self, delay: int) -> None:
        self._separator = Separator(self._playback.read(self._now - FRAME - delay + LEAD - HISTORY, HISTORY))
        self._delay, self._misses, self._confirmed = delay, 0, True
