"""Turns a call's microphone into facts: a voice started, it paused, it said this, its turn is over."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples
from antiphon.dialog import facts
from antiphon.dialog.endpointer import Endpointer, shortest_wait_s
from antiphon.dialog.overlap import Backdrop
from antiphon.engines.protocols import Asr, Transcript, TurnModel
from antiphon.engines.runtime.job import Urgency
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.segment import SpeechSegment
from antiphon.listen.vad.detector import Voiced
from antiphon.tasks import Tasks

PRE_ROLL = LISTEN_RATE * 3 // 10
IDLE_TAPE = 5 * LISTEN_RATE
REJOIN_WITHIN = LISTEN_RATE * 7 // 10  # "yeah ... but not that one" is one turn
ECHO_ONSET = LISTEN_RATE * 15 // 100  # this much of a new echo can pass before it is suspected
STALL_S = 0.25  # a packet this late is noted in the trace
DEAD_MICROPHONE_S = 4.0
HASTE_S = 0.25
REST_AFTER_S = 1.0

# The silence after which transcription starts.
SPECULATIVE_PAUSE_S = 0.1
THRIFTY_PAUSE_S = 0.3
TURN_MODEL_TAKES_S = 0.2  # with room for a queue


@dataclass(frozen=True)
class RecognitionConfig:
    """How one call is listened to."""

    call_id: str
    asr: Asr
    turn_model: TurnModel | None
    partials: bool
    speculates: bool
    has_own_asr: bool  # the recogniser runs in this process
    is_loaded: Callable[[], bool]
    longest_turn_s: float


class Listener:
    def __init__(
        self,
        ear: AudioInput,
        hearing: RecognitionConfig,
        endpointer: Endpointer,
        tasks: Tasks,
        tell: Callable[[facts.Fact], None],
        show_partial: Callable[[str, str], None],
        backdrop: Callable[[], Backdrop],
    ) -> None:
        self.ear = ear
        self.endpointer = endpointer
        self.detects_turns = True  # false for push-to-talk
        self._capture: SpeechSegment | None = None
        self._is_turn = False  # false while the capture is only a sound over a reply
        self._dismissed: SpeechSegment | None = None
        self._closed_at = 0
        self._hearing = hearing
        self._tasks = tasks
        self._tell = tell
        self._show_partial = show_partial
        self._backdrop = backdrop
        self._was_asked = False
        self._pause_s = 0.0  # into the present pause, when work on it began
        self._owes_score = False
        self._loop = asyncio.get_running_loop()

    async def hear(self, samples: Samples) -> None:
        for at in range(0, len(samples), CALL_RATE):
            for count, voiced in enumerate(self.ear.hear(samples[at : at + CALL_RATE], self._loop.time())):
                self._advance(voiced)
                await self._let_evidence_catch_up()
                if count % 10 == 9:
                    await asyncio.sleep(0)  # a burst of audio must not hold up other calls
        if self._capture and (late_s := self.ear.clock.lateness_s) > STALL_S:
            self._capture.timeline.keep_highest("input_stall_ms", late_s * 1000)

    def rest(self, seconds: float) -> bool:
        now = self._loop.time()
        is_streaming = not self.ear.clock.is_stopped(now)
        if may_rest := self.detects_turns and is_streaming and self.ear.detector.quiet_s >= REST_AFTER_S:
            self.ear.clock.unread_until = now + seconds
        return may_rest

    @property
    def has_audio(self) -> bool:
        return self.ear.position > self._closed_at

    def clear(self) -> None:
        self._closed_at = self.ear.position
        self.ear.forget_before(self._closed_at)

    def open_turn(self) -> SpeechSegment:
        """The sound being captured is a turn. If there is none, all that the client has sent is."""
        self._is_turn = True
        return self._capture or self._begin(max(self._closed_at, self.ear.tape_start))

    def transcribe(self, take: int, for_verdict: bool, request_id: str) -> None:
        assert self._capture
        capture = self._capture
        capture.request_id = request_id

        def done(heard: Transcript | None) -> None:
            if heard:
                self._tell(facts.Transcribed(take, heard.text, heard.confidence, backdrop=self._backdrop()))
                self._share(capture)
            else:
                self._tell(facts.Transcribed(take, "", failed=True))

        whole = capture.paused_at is not None or not for_verdict
        capture.take(Urgency.VERDICT if for_verdict else Urgency.WAITING, whole, done)

    def end_utterance(self, commit: bool) -> SpeechSegment:
        capture, self._capture = self._capture, None
        assert capture
        capture.close(keep_take=commit)
        if self._is_turn:
            capture.timeline.add("endpoint", capture.timeline.origin, self._loop.time())
            self._closed_at = capture.voice_end
        self._dismissed = capture if capture.text and not self._is_turn and not self.ear.has_echo else None
        self._is_turn = False
        return capture

    def _begin(self, start: int) -> SpeechSegment:
        self._capture = SpeechSegment(self.ear, self._hearing.asr, self._tasks, start, self._loop.time())
        self._capture.request_id = self._hearing.call_id
        return self._capture

    def _advance(self, voiced: Voiced | None) -> None:
        if voiced and (self.detects_turns or self._capture):
            self._voice(voiced)
        if capture := self._capture:
            self._watch(capture)
        else:
            kept = IDLE_TAPE if self.detects_turns else round(self._hearing.longest_turn_s * LISTEN_RATE)
            self.ear.forget_before(self.ear.position - kept)

    def _voice(self, voiced: Voiced) -> None:
        capture = self._capture
        if capture and capture.sealed:
            return
        if capture is None and self.ear.may_be_echo and voiced.end - voiced.start < ECHO_ONSET:
            return  # too short to be recognised as the reply, and the recogniser would make up a word
        starts = capture is None or capture.paused_at is not None
        if capture is None:
            capture = self._begin(self._start_for(voiced))
            self._loop.call_later(DEAD_MICROPHONE_S, self._check_microphone, capture)
        elif starts:
            capture.go_on(voiced.start, keep_takes=not self._is_turn)
        capture.voice_end = voiced.end
        capture.timeline.origin = min(self.ear.clock.time_of(voiced.end), self._loop.time())
        if starts:
            self._tell(facts.VoiceStarted(self.ear.may_be_echo))

    def _start_for(self, voiced: Voiced) -> int:
        start = voiced.start - PRE_ROLL
        if self._dismissed and voiced.start - self._dismissed.voice_end < REJOIN_WITHIN:
            start = self._dismissed.start
        return max(start, self._closed_at, self.ear.tape_start)

    def _watch(self, capture: SpeechSegment) -> None:
        silence_s = (self.ear.position - capture.voice_end) / LISTEN_RATE
        if capture.sealed or self.ear.position - capture.start > self._hearing.longest_turn_s * LISTEN_RATE:
            self._force_end(capture, "the turn reached turn.max_length_s")
        elif self.ear.detector.stirring:
            return
        elif capture.paused_at is not None:
            self._weigh(capture, silence_s)
        elif silence_s >= THRIFTY_PAUSE_S or (silence_s >= SPECULATIVE_PAUSE_S and self._can_work_ahead()):
            self._pause(capture)
        elif (
            self._is_turn
            and self._hearing.partials
            and capture.is_due_a_partial
            and not self._hearing.is_loaded()
        ):
            capture.take(Urgency.PARTIAL, False, lambda _: self._share(capture))

    def _can_work_ahead(self) -> bool:
        """Under load only a verdict on an interruption is worth starting early, since that is heard."""
        return self._hearing.speculates and not (self._is_turn and self._is_asr_crowded())

    def _is_asr_crowded(self) -> bool:
        return self._hearing.has_own_asr and self._hearing.is_loaded()

    def _pause(self, capture: SpeechSegment) -> None:
        is_crowded = self._is_asr_crowded()
        capture.pause(shed=is_crowded)
        self._was_asked = self._backdrop().asked
        self._pause_s = (self.ear.position - capture.voice_end) / LISTEN_RATE
        self._owes_score = self._hearing.turn_model is not None
        self._tell(facts.VoicePaused(under_load=is_crowded))
        # Our own recogniser leaves a core free now, and the language model will want them all later.
        if self._hearing.has_own_asr and not is_crowded and self._is_turn:
            self._ask_turn_model(capture)

    def _ask_turn_model(self, capture: SpeechSegment) -> None:
        if self._owes_score and self._hearing.turn_model:
            self._owes_score = False
            capture.ask(self._hearing.turn_model)

    def _weigh(self, capture: SpeechSegment, silence_s: float) -> None:
        # Asked as late as it can be, since most pauses are over before its answer matters.
        if self._is_turn and silence_s >= shortest_wait_s(self.endpointer.settings) - TURN_MODEL_TAKES_S:
            self._ask_turn_model(capture)
        known = not self._owes_score and all(task.done() for task in capture.weighing)
        wait = self.endpointer.wait(capture.text if known else None, capture.score, self._was_asked)
        if self._is_turn and self.detects_turns and silence_s >= wait.seconds:
            capture.timeline.notes.update(endpoint_wait_ms=round(wait.seconds * 1000), endpoint_why=wait.why)
            self._tell(facts.Endpointed())

    def _force_end(self, capture: SpeechSegment, why: str) -> None:
        capture.sealed, capture.timeline.notes["endpoint_why"] = True, why
        if capture.paused_at is None:
            self._pause(capture)
        self._tell(facts.Endpointed())

    def _check_microphone(self, capture: SpeechSegment) -> None:
        """Silence is counted in samples, so a turn whose samples stop coming needs another way to end."""
        if capture is not self._capture:
            return
        quiet_s = self._loop.time() - self.ear.clock.last_arrival
        if quiet_s >= DEAD_MICROPHONE_S and self.detects_turns:
            self._force_end(capture, "audio stopped arriving")
        self._loop.call_later(max(DEAD_MICROPHONE_S - quiet_s, 0.1), self._check_microphone, capture)

    async def _let_evidence_catch_up(self) -> None:
        """Audio that comes faster than it was spoken waits at each pause, so that it makes the same turns."""
        capture = self._capture
        if capture and capture.paused_at is not None and capture.weighing:
            silence_s = (self.ear.position - capture.voice_end) / LISTEN_RATE - self._pause_s
            if silence_s - (self._loop.time() - capture.paused_at) > HASTE_S:
                await asyncio.wait(capture.weighing)

    def _share(self, capture: SpeechSegment) -> None:
        if capture is self._capture and self._is_turn and capture.transcript.text:
            self._show_partial(capture.transcript.text, capture.transcript.stable)
