"""The loudspeaker's queue: what is still to play, and how far each reply has really been heard."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples, silence
from antiphon.audio.resample import Resampler

FADE_S = 0.005
REMEMBERED_PIECES = 400  # more than the slowest device holds


@dataclass(frozen=True)
class Piece:
    item_id: str  # empty for a fade-out, which belongs to no reply
    offset_s: float  # into the reply's audio as it was sent
    samples: Samples


@dataclass(frozen=True)
class Position:
    item_id: str
    seconds: float


class Player:
    """`render` runs on the device's thread, and everything else on the call's."""

    def __init__(self, rate: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.underruns = 0  # in the latest reply
        self.played: deque[Samples] = deque()  # every block given to the device, for echo cancellation
        self._rate = rate
        self._clock = clock
        self._lock = threading.Lock()
        self._queue: deque[Piece] = deque()
        self._given: deque[tuple[float, Piece]] = deque(maxlen=REMEMBERED_PIECES)  # with when each is heard
        self._item_id = ""
        self._flushed = False
        self._received_s = 0.0
        self._queued_s = 0.0  # the offset of the resampler's next output
        self._resampler: Resampler | None = None  # none between stretches of audio
        self._ran_dry = False

    def add(self, item_id: str, samples: Samples) -> None:
        if item_id != self._item_id:
            self._item_id, self._flushed, self._received_s, self.underruns = item_id, False, 0.0, 0
            self._resampler = None
        if self._flushed:
            return
        is_new_stretch = self._resampler is None
        if self._resampler is None:
            self._resampler, self._queued_s = Resampler(CALL_RATE, self._rate), self._received_s
        piece = Piece(item_id, self._queued_s, self._resampler.push(samples))
        self._received_s += len(samples) / CALL_RATE
        self._queued_s += len(piece.samples) / self._rate
        with self._lock:
            self.underruns += self._ran_dry and not is_new_stretch
            self._ran_dry = False
            self._queue.append(piece)

    def pause(self) -> Position | None:
        """Fade out and drop the rest. Returns where the reply stops, if any of it has been played."""
        with self._lock:
            tail = np.concatenate([silence(0), *(p.samples for p in self._take(round(FADE_S * self._rate)))])
            self._queue.clear()
            if len(tail):
                self._queue.append(Piece("", 0, tail * np.linspace(1, 0, len(tail), dtype=np.float32)))
            given = [piece for _, piece in self._given if piece.item_id == self._item_id]
            self._given.clear()
        self._resampler = None
        if not given:
            return None
        return Position(self._item_id, given[-1].offset_s + len(given[-1].samples) / self._rate)

    def flush(self, item_id: str) -> Position | None:
        """Like `pause`, and any more of that reply is ignored."""
        position = self.pause()
        self._item_id, self._flushed = item_id, True
        return position

    def position(self) -> Position | None:
        """What is coming out of the loudspeaker at this moment."""
        now = self._clock()
        with self._lock:
            heard_at, piece = next((given for given in reversed(self._given) if given[0] <= now), (0, None))
            is_last = bool(self._given) and piece is self._given[-1][1] and not self._queue
        if piece is None or not piece.item_id:
            return None
        length_s = len(piece.samples) / self._rate
        if is_last and now > heard_at + length_s:
            return None
        return Position(piece.item_id, piece.offset_s + min(now - heard_at, length_s))

    def render(self, frames: int, delay_s: float) -> Samples:
        block, filled, heard_at = silence(frames), 0, self._clock() + delay_s
        with self._lock:
            for piece in self._take(frames):
                self._given.append((heard_at + filled / self._rate, piece))
                block[filled : filled + len(piece.samples)] = piece.samples
                filled += len(piece.samples)
            self._ran_dry = filled < frames
        self.played.append(block)
        return block

    def _take(self, count: int) -> Iterator[Piece]:
        while count and self._queue:
            piece = self._queue.popleft()
            if len(piece.samples) > count:
                rest = Piece(piece.item_id, piece.offset_s + count / self._rate, piece.samples[count:])
                self._queue.appendleft(rest)
                piece = Piece(piece.item_id, piece.offset_s, piece.samples[:count])
            count -= len(piece.samples)
            yield piece
