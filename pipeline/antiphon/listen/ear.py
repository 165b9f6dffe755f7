"""The signal path of one call's microphone: resampling, echo cancellation, voice detection and a tape."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from antiphon.audio.echo import EchoGuard
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, silence
from antiphon.audio.resample import Resampler
from antiphon.listen.clock import InputClock
from antiphon.listen.vad import FRAME, Voiced, VoiceDetector

ECHO_TAIL = LISTEN_RATE * 8 // 10  # how long after playback its echo can still arrive


class Ear:
    def __init__(self, detector: VoiceDetector, guard: EchoGuard | None, now: float) -> None:
        self.detector = detector
        self.clock = InputClock(now)
        self.position = 0  # samples heard, at 16 kHz
        self._guard = guard
        self._microphone = Resampler(CALL_RATE, LISTEN_RATE)
        self._unframed = silence(0)
        self._tape: deque[Samples] = deque()
        self._loudspeaker = Resampler(CALL_RATE, LISTEN_RATE)
        self._played_to = 0

    def hear(self, samples: Samples, now: float) -> Iterator[Voiced | None]:
        """Advance through `samples` a frame at a time, yielding the user's voice where there is one."""
        audio = np.concatenate([self._unframed, self._microphone.push(samples)])
        whole = len(audio) // FRAME * FRAME
        self._unframed = audio[whole:]
        self.clock.arrived(self.position + len(audio), now)
        for frame in audio[:whole].reshape(-1, FRAME):
            clean, echo_db = self._guard.process(frame) if self._guard else (frame, -100.0)
            self._tape.append(clean)
            self.position += FRAME
            yield self.detector.push(clean, echo_db)

    @property
    def tape_start(self) -> int:
        return self.position - len(self._tape) * FRAME

    def cut(self, start: int, end: int) -> Samples:
        first, last = (max(0, at - self.tape_start) // FRAME for at in (start, end))
        return np.concatenate([silence(0), *islice(self._tape, first, last)])

    def forget_before(self, sample: int) -> None:
        for _ in range(min(len(self._tape), (sample - self.tape_start) // FRAME)):
            self._tape.popleft()

    def played(self, samples: Samples, after_gap: bool, now: float) -> None:
        """Tell the echo guard what the client is about to play."""
        if self._guard is None:
            return
        if after_gap:
            self._loudspeaker = Resampler(CALL_RATE, LISTEN_RATE)
            self._played_to = self.clock.sample_at(now)
        reference = self._loudspeaker.push(samples)
        self._guard.played(reference, self._played_to)
        self._played_to += len(reference)

    def playback_dropped(self, now: float) -> None:
        if self._guard and self._played_to:
            self._played_to = min(self._played_to, self.clock.sample_at(now))
            self._guard.dropped(self._played_to)

    @property
    def has_echo(self) -> bool:
        return self._guard is not None and self._guard.armed

    @property
    def may_be_echo(self) -> bool:
        """Whether a voice that starts now needs its transcript checked before anything is done about it."""
        if self._guard is None or not self._played_to or self.position > self._played_to + ECHO_TAIL:
            return False
        return not self._guard.settled or (self._guard.armed and self.position > self._played_to)
