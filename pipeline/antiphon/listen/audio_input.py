"""The signal path of one call's microphone: resampling, echo cancellation, voice detection, a ring buffer."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from antiphon.audio.echo import EchoGuard
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, silence
from antiphon.audio.resample import CallToListen
from antiphon.listen.clock import InputClock
from antiphon.listen.vad.detector import FRAME, Voiced, VoiceDetector
from antiphon.trace.recorder import Recorder

ECHO_TAIL = LISTEN_RATE * 8 // 10  # how long after playback its echo can still arrive
ECHO_SHOWS_BY = LISTEN_RATE * 6 // 100


class AudioInput:
    def __init__(
        self,
        detector: VoiceDetector,
        guard: EchoGuard | None,
        clock: InputClock,
        recorder: Recorder | None = None,
    ) -> None:
        self.detector = detector
        self.clock = clock
        self.position = 0  # samples heard, at 16 kHz
        self.last_onset = 0.0  # when the latest stretch of voice began
        self._guard = guard
        self._recorder = recorder
        self._microphone = CallToListen()
        self._unframed = silence(0)
        self._buffer: deque[Samples] = deque()
        self._loudspeaker = CallToListen()
        self._played_to = self._recorded_to = 0

    def hear(self, samples: Samples, now: float) -> Iterator[Voiced | None]:
        """Advance through `samples` a frame at a time, yielding the user's voice where there is one."""
        audio = np.concatenate([self._unframed, self._microphone.push(samples)])
        whole = len(audio) // FRAME * FRAME
        self._unframed = audio[whole:]
        was_stopped, expected = self.clock.is_stopped(now), self.clock.sample_at(now)
        self.clock.arrived(self.position + len(audio), now)
        if self._recorder:
            if was_stopped and (missed := expected - self.clock.sample_at(now)) > FRAME:
                self._recorder.microphone_was_off(_at_call_rate(missed))
            self._recorder.heard(samples)
        for frame in audio[:whole].reshape(-1, FRAME):
            clean, echo_db = self._guard.process(frame) if self._guard else (frame, -100.0)
            # Half-cancelled echo is misheard as new words, but whole echo is recognised for what it is.
            self._buffer.append(clean if not self._guard or self._guard.settled else frame)
            self.position += FRAME
            if voiced := self.detector.push(clean, echo_db):
                self.last_onset = self.clock.time_of(voiced.start)
            yield voiced

    @property
    def buffer_start(self) -> int:
        return self.position - len(self._buffer) * FRAME

    def cut(self, start: int, end: int) -> Samples:
        first, last = (max(0, at - self.buffer_start) // FRAME for at in (start, end))
        frames = (self._buffer[at] for at in range(first, min(last, len(self._buffer))))
        return np.concatenate([silence(0), *frames])

    def forget_before(self, sample: int) -> None:
        for _ in range(min(len(self._buffer), (sample - self.buffer_start) // FRAME)):
            self._buffer.popleft()

    def played(self, samples: Samples, after_gap: bool, heard_at: float) -> None:
        """The client is about to play this. After a gap, `heard_at` says when that could first come back."""
        if after_gap:
            self._loudspeaker = CallToListen()
            self._played_to = self.clock.sample_at(heard_at)
            self._recorded_to = _at_call_rate(self._played_to)
        if self._recorder:
            self._recorder.played(samples, self._recorded_to)
            self._recorded_to += len(samples)
        if self._guard:
            reference = self._loudspeaker.push(samples)
            self._guard.played(reference, self._played_to)
            self._played_to += len(reference)

    def playback_dropped(self, heard_at: float) -> None:
        at = self.clock.sample_at(heard_at)
        if self._recorder:
            self._recorder.dropped(_at_call_rate(at))
        if self._guard and at < self._played_to:
            self._played_to = at
            self._guard.dropped(at)

    @property
    def has_echo(self) -> bool:
        return self._guard is not None and self._guard.armed

    def may_be_echo(self, voiced: Voiced) -> bool:
        """Whether a voice that has just started needs its transcript checked before anything is done."""
        if self._guard is None or not self._played_to or self.position > self._played_to + ECHO_TAIL:
            return False
        if self._guard.hears_no_echo and voiced.end - voiced.start >= ECHO_SHOWS_BY:
            return False
        return not self._guard.settled or (self._guard.armed and self.position > self._played_to)


def _at_call_rate(count: int) -> int:
    return count * CALL_RATE // LISTEN_RATE
