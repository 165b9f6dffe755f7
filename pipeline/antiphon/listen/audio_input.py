"""The signal path of one call's microphone: resampling, echo cancellation, voice detection, a ring buffer."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from antiphon.audio.echo import EchoGuard
from antiphon.audio.echo.finder import HOP
from antiphon.audio.echo.guard import NO_ECHO_DB
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, silence
from antiphon.audio.resample import CallToListen
from antiphon.listen.clock import InputClock
from antiphon.listen.vad.detector import FRAME, Voiced, VoiceDetector
from antiphon.trace.recorder import Recorder

FRAMES_AT_ONCE = 24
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
        self.unheard = 0  # samples taken since then, at 24 kHz
        self._taken: list[Samples] = []
        self._playing: list[Samples] = []  # that the guard has not been told of
        self._guard = guard
        self._recorder = recorder
        self._microphone = CallToListen()
        self._unframed = silence(0)
        self._buffer: deque[Samples] = deque()
        self._loudspeaker = CallToListen()
        self._played_to = self._recorded_to = 0

    def hear(self, samples: Samples, now: float) -> Iterator[Voiced | None]:
        self.take(samples, now)
        return self.advance()

    def take(self, samples: Samples, now: float) -> None:
        """Notes that `samples` have arrived, and keeps them for `advance`."""
        self._taken.append(samples)
        self.unheard += len(samples)
        if recorder := self._recorder:
            was_stopped, expected = self.clock.is_stopped(now), self.clock.sample_at(now)
        self.clock.arrived(self.position + len(self._unframed) + self._microphone.due(self.unheard), now)
        if recorder:
            if was_stopped and (missed := expected - self.clock.sample_at(now)) > FRAME:
                recorder.microphone_was_off(_at_call_rate(missed))
            recorder.heard(samples)

    def advance(self) -> Iterator[Voiced | None]:
        """Goes through what was taken a frame at a time, yielding the user's voice where there is one."""
        self._tell_guard()
        audio = self._microphone.push(*self._taken)
        self._taken, self.unheard = [], 0
        audio = np.concatenate([self._unframed, audio]) if len(self._unframed) else audio
        whole = len(audio) // FRAME * FRAME
        self._unframed = audio[whole:]
        # While the echo guard is at work, each of its searches is acted on before it makes the next.
        step = HOP if self._guard and self._guard.has_work_in(audio) else FRAMES_AT_ONCE * FRAME
        for at in range(0, whole, step):
            yield from self._hear_frames(audio[at : min(at + step, whole)])

    def _hear_frames(self, audio: Samples) -> Iterator[Voiced | None]:
        clean, echo_dbs = (
            self._guard.process_all(audio) if self._guard else (audio, [NO_ECHO_DB] * FRAMES_AT_ONCE)
        )
        # Half-cancelled echo is misheard as new words, but whole echo is recognised for what it is.
        kept = clean if not self._guard or self._guard.settled else audio
        for at, voiced in enumerate(self.detector.push(clean, echo_dbs)):
            self._buffer.append(kept[at * FRAME : (at + 1) * FRAME])
            self.position += FRAME
            if voiced:
                self.last_onset = self.clock.time_of(voiced.start)
            yield voiced

    @property
    def buffer_start(self) -> int:
        return self.position - len(self._buffer) * FRAME

    def cut(self, start: int, end: int) -> Samples:
        first, last = (max(0, at - self.buffer_start) // FRAME for at in (start, end))
        frames = [self._buffer[at] for at in range(first, min(last, len(self._buffer)))]
        return frames[0] if len(frames) == 1 else np.concatenate([silence(0), *frames])

    def forget_before(self, sample: int) -> None:
        for _ in range(min(len(self._buffer), (sample - self.buffer_start) // FRAME)):
            self._buffer.popleft()

    def played(self, samples: Samples, after_gap: bool, heard_at: float) -> None:
        """The client is about to play this. After a gap, `heard_at` says when that could first come back."""
        if after_gap:
            self._tell_guard()
            self._loudspeaker = CallToListen()
            self._played_to = self.clock.sample_at(heard_at)
            self._recorded_to = _at_call_rate(self._played_to)
        if self._recorder:
            self._recorder.played(samples, self._recorded_to)
            self._recorded_to += len(samples)
        if self._guard:
            self._playing.append(samples)
            if len(self._playing) > FRAMES_AT_ONCE:  # the microphone is off
                self._tell_guard()

    def _tell_guard(self) -> None:
        if self._guard and self._playing:
            reference, self._playing = self._loudspeaker.push(*self._playing), []
            self._guard.played(reference, self._played_to)
            self._played_to += len(reference)

    def playback_dropped(self, heard_at: float) -> None:
        self._tell_guard()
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
