"""Turns a call's microphone into facts: a voice started, it paused, it said this, the silence has lasted."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples
from antiphon.dialog import effects, facts
from antiphon.dialog.overlap import Backdrop
from antiphon.engines.protocols import Transcript, TurnDetector
from antiphon.engines.runtime.job import Urgency
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.batching import LONGEST_IN_QUIET, LONGEST_IN_SPEECH, Sameness
from antiphon.listen.completeness import completeness
from antiphon.listen.recognition import RecognitionStream
from antiphon.listen.segment import SpeechSegment
from antiphon.listen.turn_detection import TurnDetectionStream
from antiphon.listen.vad.detector import Voiced
from antiphon.tasks import Tasks

PRE_ROLL = LISTEN_RATE * 3 // 10
KEPT_WHEN_IDLE = 5 * LISTEN_RATE
REJOIN_WITHIN = LISTEN_RATE * 7 // 10  # "yeah ... but not that one" is one turn
ECHO_ONSET = LISTEN_RATE * 15 // 100  # this much of a new echo can pass before it is suspected
STALL_S = 0.25  # a packet this late is noted in the trace
DEAD_MICROPHONE_S = 4.0
HASTE_S = 0.25
QUIET_ROOM_DB = 25.0  # below the user: even the faint end of a word stands clear
NOISY_ROOM_DB = 18.0
SENTENCE_ENDS = tuple(".?!。？！")

# The silence after which transcription starts.
EARLIEST_PAUSE_S = 0.04
SPECULATIVE_PAUSE_S = 0.1
THRIFTY_PAUSE_S = 0.3
LONGEST_ANTICIPATED = 7 * LISTEN_RATE  # a needless pass over more would hold up the one that counts


@dataclass(frozen=True)
class RecognitionConfig:
    """How one call is listened to."""

    call_id: str
    stream: RecognitionStream
    turn_model: TurnDetector | None
    partials: bool
    streams: bool  # the ASR sends interim words unasked
    speculates: bool
    anticipates: bool  # a pass that was begun too soon makes the next one quicker
    is_asr_local: bool
    is_loaded: Callable[[], bool]
    is_crowded: Callable[[], bool]  # with calls
    detects_turns: Callable[[], bool]  # if not, audio is only kept, for the client to commit
    is_english: bool
    longest_turn_s: float


class Replies(Protocol):
    """What listening must know of the assistant's own speech."""

    def backdrop(self) -> Backdrop: ...

    def played_s(self) -> float: ...


class Listener:
    def __init__(
        self,
        audio_input: AudioInput,
        config: RecognitionConfig,
        tasks: Tasks,
        tell: Callable[[facts.Fact], None],
        replies: Replies,
    ) -> None:
        self.input = audio_input
        self._segment: SpeechSegment | None = None
        self._is_turn = False  # false while the segment is only a sound over a reply
        self._dismissed: SpeechSegment | None = None
        self._closed_at = 0
        self._config = config
        self._tasks = tasks
        self._tell = tell
        self._replies = replies
        self._voice_end: int | None = None  # of the last turn

        self._detection = config.turn_model and TurnDetectionStream(config.turn_model, tasks, tell)
        self._awaited: effects.AwaitSilence | None = None
        self._sameness = Sameness()
        self._pause_s = 0.0  # into the present pause, when work on it began
        self._now = asyncio.get_running_loop().time

    async def hear(self, samples: Samples, received_at: float | None = None) -> None:
        for at in range(0, len(samples), CALL_RATE):
            self.input.take(piece := samples[at : at + CALL_RATE], received_at or self._now())
            frames = () if self._can_wait(piece) else self.input.advance()
            for count, voiced in enumerate(frames):
                self._advance(voiced)
                if evidence := self._evidence_to_wait_for():
                    await asyncio.wait(evidence)
                if count % 25 == 24:
                    await asyncio.sleep(0)  # a burst of audio must not hold up other calls
        if self._segment and (late_s := self.input.clock.lateness_s) > STALL_S:
            self._segment.timeline.keep_highest("input_stall_ms", late_s * 1000)

    def catch_up(self) -> None:
        """Listens now to any packets that were left to wait."""
        if self.input.unheard:
            for voiced in self.input.advance():
                self._advance(voiced)

    def _can_wait(self, packet: Samples) -> bool:
        self._sameness.measure(packet)
        if (segment := self._segment) is None:
            is_same = self._sameness.is_more_quiet() and not self.input.detector.stirring
            return is_same and self.input.unheard < LONGEST_IN_QUIET and not self.input.has_echo
        if not self._is_turn or self.input.has_echo or self.input.unheard >= LONGEST_IN_SPEECH:
            return False
        if segment.voice_end == self.input.position:
            return self._config.is_crowded() and self._sameness.is_more_speech()
        # In a pause, until the silence is as long as the endpointer wants.
        left_s = (
            self._awaited.seconds - segment.silence_s - self.input.unheard / CALL_RATE if self._awaited else 0
        )
        is_same = self._sameness.is_more_quiet() and not self.input.detector.stirring
        return is_same and left_s > 0.01 and not self._detection and self._config.is_crowded()

    @property
    def has_audio(self) -> bool:
        return self.input.position > self._closed_at

    def clear(self) -> None:
        self._closed_at = self.input.position
        self.input.forget_before(self._closed_at)

    # Effects

    def open_turn(self) -> SpeechSegment:
        """Makes the present segment a turn. If there is none, all that the client has sent is one."""
        self._is_turn = True
        return self._segment or self._begin(max(self._closed_at, self.input.buffer_start))

    def transcribe(self, effect: effects.Transcribe, request_id: str) -> None:
        assert self._segment
        segment = self._segment
        segment.request_id = request_id

        def done(heard: Transcript | None) -> None:
            if heard:
                backdrop = self._replies.backdrop()
                odds = completeness(heard.text, backdrop.asked) if self._config.is_english else None
                self._tell(
                    facts.Transcribed(
                        effect.take, heard.text, heard.confidence, False, backdrop, odds, heard.end_of_turn
                    )
                )
                self._share(segment)
            else:
                self._tell(facts.Transcribed(effect.take, "", failed=True))

        if effect.for_verdict and segment.paused_at is None:
            segment.transcribe_interim(Urgency.VERDICT, done)
        else:
            segment.transcribe_all(Urgency.VERDICT if effect.for_verdict else Urgency.WAITING, done)

    def score_turn(self, effect: effects.ScoreTurn) -> None:
        assert self._segment and self._detection
        self._detection.want(effect)
        self._detection.advance(self._segment)

    def await_silence(self, effect: effects.AwaitSilence) -> None:
        self._awaited = effect

    def end_utterance(self, commit: bool) -> SpeechSegment:
        segment, self._segment = self._segment, None
        assert segment
        segment.close(keep_transcript=commit)
        self._forget_pause()
        if self._is_turn:
            segment.timeline.add("endpoint", segment.timeline.origin, self._now())
            self._closed_at = self._voice_end = segment.voice_end
        self._dismissed = segment if segment.text and not self._is_turn and not self.input.has_echo else None
        self._is_turn = False
        return segment

    # Frames

    def _begin(self, start: int) -> SpeechSegment:
        config = self._config
        self._segment = SpeechSegment(self.input, config.stream.begin(), self._tasks, start, config.call_id)
        return self._segment

    def _advance(self, voiced: Voiced | None) -> None:
        detects_turns = self._config.detects_turns()
        if voiced and (detects_turns or self._segment):
            self._voice(voiced)
        if segment := self._segment:
            segment.push()
            self._watch(segment)
        else:
            kept = KEPT_WHEN_IDLE if detects_turns else round(self._config.longest_turn_s * LISTEN_RATE)
            self.input.forget_before(self.input.position - kept)

    def _voice(self, voiced: Voiced) -> None:
        segment = self._segment
        if segment and segment.sealed:
            return
        may_be_echo = self.input.may_be_echo(voiced)
        if segment is None and may_be_echo and voiced.end - voiced.start < ECHO_ONSET:
            return  # too short to be recognised as the reply, and the ASR would make up a word
        starts = segment is None or segment.paused_at is not None
        voice_end = segment.voice_end if segment else self._voice_end
        if segment is None:
            segment = self._begin(self._start_for(voiced))
            self._check_microphone_in(DEAD_MICROPHONE_S, segment)
        elif starts:
            segment.go_on(voiced.start, keeps_pass=not self._is_turn or self._anticipates())
            self._forget_pause()
        segment.voice_end = voiced.end
        segment.timeline.origin = min(self.input.clock.time_of(voiced.end), self._now())
        if starts:
            pause_s = None if voice_end is None else (self.input.position - voice_end) / LISTEN_RATE
            self._tell(facts.VoiceStarted(may_be_echo, pause_s, self._replies.played_s()))

    def _start_for(self, voiced: Voiced) -> int:
        start = voiced.start - PRE_ROLL
        if self._dismissed and voiced.start - self._dismissed.voice_end < REJOIN_WITHIN:
            start = self._dismissed.start
        return max(start, self._closed_at, self.input.buffer_start)

    def _watch(self, segment: SpeechSegment) -> None:
        config, silence_s = self._config, segment.silence_s
        if segment.sealed or self.input.position - segment.start > config.longest_turn_s * LISTEN_RATE:
            self._force_end(segment, "the turn reached turn.max_length_s")
        elif self.input.detector.stirring:
            return
        elif segment.paused_at is not None:
            self._watch_pause(segment)
        elif silence_s >= self._pause_needed_s(segment):
            self._pause(segment)
        elif not (self._is_turn and config.partials):
            return
        elif config.streams:
            if segment.has_new_words():
                self._share(segment)
        elif segment.is_due_a_partial and not config.is_loaded():
            segment.transcribe_interim(Urgency.PARTIAL, lambda _: self._share(segment))

    def _pause_needed_s(self, segment: SpeechSegment) -> float:
        """Under load only a verdict on an interruption is worth starting early, since that is heard."""
        if not self._config.speculates or (self._is_turn and self._is_asr_crowded()):
            return THRIFTY_PAUSE_S
        is_short = segment.voice_end - segment.start < LONGEST_ANTICIPATED
        is_clear = self.input.detector.clearance_db > QUIET_ROOM_DB
        return EARLIEST_PAUSE_S if self._anticipates() and is_short and is_clear else SPECULATIVE_PAUSE_S

    def _anticipates(self) -> bool:
        return self._is_turn and self._config.anticipates and self._config.partials

    def _is_asr_crowded(self) -> bool:
        return self._config.is_asr_local and self._config.is_loaded()

    def _pause(self, segment: SpeechSegment) -> None:
        is_crowded = self._is_asr_crowded()
        segment.pause(shed=is_crowded)
        self._pause_s = segment.silence_s
        backdrop = self._replies.backdrop()
        in_noise = self.input.detector.clearance_db < NOISY_ROOM_DB
        self._tell(
            facts.VoicePaused(is_crowded, backdrop.asked, backdrop.question, in_noise, self._guess(segment))
        )

    def _guess(self, segment: SpeechSegment) -> str:
        """A streaming ASR's interim words, unless the last few seem still to come."""
        text = segment.recognition.text if self._config.streams else ""
        return text if text.endswith(SENTENCE_ENDS) else ""

    def _watch_pause(self, segment: SpeechSegment) -> None:
        if self._detection:
            self._detection.advance(segment)
        if (awaited := self._awaited) and segment.silence_s >= awaited.seconds:
            self._awaited = None
            notes = segment.timeline.notes
            notes.update(endpoint_wait_ms=round(awaited.seconds * 1000), endpoint_why=awaited.why)
            self._tell(facts.SilenceLasted(awaited.take, segment.silence_s))

    def _forget_pause(self) -> None:
        self._awaited = None
        if self._detection:
            self._detection.want(None)

    def _force_end(self, segment: SpeechSegment, why: str) -> None:
        segment.sealed, segment.timeline.notes["endpoint_why"] = True, why
        if segment.paused_at is None:
            self._pause(segment)
        self._tell(facts.Endpointed())

    def _check_microphone_in(self, seconds: float, segment: SpeechSegment) -> None:
        """Silence is counted in samples, so a turn whose samples stop coming needs another way to end."""

        def check() -> None:
            if segment is self._segment:
                quiet_s = self._now() - self.input.clock.last_arrival
                if quiet_s >= DEAD_MICROPHONE_S and self._config.detects_turns():
                    self._force_end(segment, "audio stopped arriving")
                self._check_microphone_in(max(DEAD_MICROPHONE_S - quiet_s, 0.1), segment)

        self._tasks.call_later(seconds, check)

    def _evidence_to_wait_for(self) -> list[asyncio.Task[None]]:
        """Audio that comes faster than it was spoken waits at each pause, so that it makes the same turns."""
        segment = self._segment
        if not segment or segment.paused_at is None:
            return []
        ahead_s = segment.silence_s - self._pause_s - (self._now() - segment.paused_at)
        return segment.evidence if ahead_s > HASTE_S else []

    def _share(self, segment: SpeechSegment) -> None:
        if segment is self._segment and segment.recognition.text:
            self._tell(facts.InterimHeard(segment.recognition.text, segment.recognition.stable))
