"""One stretch of the user's speech while it is being collected, and its transcription."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.protocols import Transcript
from antiphon.engines.runtime.job import Job, Urgency, note, working_on
from antiphon.errors import describe
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.recognition import Recognition
from antiphon.listen.vad.detector import FRAME
from antiphon.tasks import Tasks
from antiphon.trace.timeline import Span, Timeline

POST_ROLL = LISTEN_RATE // 5
LONG_POST_ROLL = 2 * POST_ROLL
PARTIAL_EVERY = LISTEN_RATE * 7 // 10
SETTLING_PAUSE = LISTEN_RATE * 3 // 10  # long enough to lie between words
WITHIN_A_WORD = LISTEN_RATE // 10

Done = Callable[[Transcript | None], None]  # is given none if transcription fails


class SpeechSegment:
    def __init__(
        self, audio_input: AudioInput, recognition: Recognition, tasks: Tasks, start: int, request_id: str
    ) -> None:
        self._now = asyncio.get_running_loop().time
        self.start = start
        self.began = audio_input.last_onset  # on the event loop's clock
        self.request_id = request_id
        self.voice_end = audio_input.position
        self.timeline = Timeline(origin=self._now())
        self.recognition = recognition
        self.paused_at: float | None = None
        self.sealed = False  # it has been ended by force, so more voice is not part of it
        self.text: str | None = None  # of everything up to this pause
        self.evidence: list[asyncio.Task[None]] = []  # the work on this pause that the endpointer waits for
        self._input = audio_input
        self._tasks = tasks
        self._pushed_to = start
        self._stretch_began = audio_input.last_onset
        self._interims: list[asyncio.Task[None]] = []  # passes over a voice that is still going on
        self._overtaken: list[asyncio.Task[None]] = []  # passes for an earlier pause
        self._partial_at = audio_input.position
        self._shown = ""
        self._pause_spans: list[Span] = []
        self._speech_span: Span | None = None  # the stretch before this pause

    @property
    def silence_s(self) -> float:
        return (self._input.position - self.voice_end) / LISTEN_RATE

    @property
    def is_due_a_partial(self) -> bool:
        is_due = self.paused_at is None and self.voice_end - self._partial_at >= PARTIAL_EVERY
        return is_due and not self._running()

    def audio(self, post_roll: int, most: int) -> Samples:
        end = self.voice_end + post_roll
        return self._input.cut(max(self.start, end - most), end)

    def push(self, post_roll: int = POST_ROLL) -> None:
        """Gives the recognition any new audio, but holds silence back until the voice returns."""
        end = min(self._input.position, self.voice_end + post_roll) // FRAME * FRAME
        if end > self._pushed_to:
            self.recognition.push(self._input.cut(self._pushed_to, end))
            self._pushed_to = end

    def pause(self, shed: bool) -> None:
        self.paused_at = self._now()
        began = self._stretch_began
        self._speech_span = self.timeline.add("speech", began, max(began, self.timeline.origin))
        self._pause_spans = [self.timeline.add("pause", self.timeline.origin, self.paused_at)]
        if shed:
            self._pause_spans[0].notes["shed"] = True

    def add_pause_span(self, name: str) -> Span:
        """Starts a span that is marked as discarded if the voice returns."""
        self._pause_spans.append(span := self.timeline.add(name, self._now()))
        return span

    def go_on(self, voice_start: int, keeps_pass: bool) -> None:
        """The voice is back. With `keeps_pass`, the pause's pass goes on, for a verdict or as a partial."""
        if self.text and voice_start - self.voice_end >= SETTLING_PAUSE:
            self.recognition.settle()
        if keeps_pass and not self._running():
            self._overtaken = self.evidence
        else:
            _cancel(self.evidence)
        if voice_start - self.voice_end < WITHIN_A_WORD:
            self._trace_as_speech()
        else:
            self._stretch_began = self._input.last_onset
        for span in self._pause_spans:
            span.discarded = True
            span.end = span.end or self._now()
        self.evidence, self._pause_spans = [], []
        self.paused_at = self.text = None

    def _trace_as_speech(self) -> None:
        """The gap was too short to count as a pause, and its pass was a partial."""
        gap, *work = self._pause_spans
        self.timeline.spans = [span for span in self.timeline.spans if span not in (gap, self._speech_span)]
        for span in work:
            span.name = "partial" if span.name == "asr" else span.name
        self._pause_spans = []

    def transcribe_all(self, urgency: Urgency, done: Done) -> None:
        _cancel(self._interims + self._overtaken if urgency is Urgency.WAITING else self._interims)
        work = self._flush_and_look_again if urgency is Urgency.WAITING else self.recognition.flush
        self.evidence.append(self._start(work, self.add_pause_span("asr"), urgency, done))

    def transcribe_interim(self, urgency: Urgency, done: Done) -> None:
        """Does nothing if a pass is already waiting behind another: it will hear this audio too."""
        if len(self._running()) < 2:
            work = self.recognition.flush if urgency is Urgency.PARTIAL else self.recognition.latest_words
            self._interims.append(self._start(work, self.timeline.add("partial", self._now()), urgency, done))

    def close(self, keep_transcript: bool) -> None:
        _cancel(self._running() if keep_transcript else self._running() + self.evidence)
        if keep_transcript and (passes := [task for task in self.evidence if not task.done()]):
            passes[-1].add_done_callback(lambda _: self.recognition.close())  # it may not have flushed yet
        else:
            self.recognition.close()

    def has_new_words(self) -> bool:
        """From an ASR that sends them unasked."""
        before, self._shown = self._shown, self.recognition.text
        if self._shown and not before and self.began:
            self.timeline.notes.setdefault("first_partial_ms", round((self._now() - self.began) * 1000, 1))
        return self._shown != before

    def _running(self) -> list[asyncio.Task[None]]:
        """The passes that are not for the present pause."""
        self._interims = [task for task in self._interims if not (task.done() or task.cancelling())]
        return self._interims + [task for task in self._overtaken if not task.done()]

    def _start(
        self, work: Callable[[], Awaitable[Transcript]], span: Span, urgency: Urgency, done: Done
    ) -> asyncio.Task[None]:
        self.push()
        self._partial_at = self._input.position

        def urgency_now() -> Urgency:
            is_overtaken = urgency is Urgency.WAITING and span not in self._pause_spans
            return Urgency.PARTIAL if is_overtaken else urgency

        job = Job(urgency_now, self.request_id, span.notes)
        return self._tasks.spawn(self._transcribe(work, job, span, done))

    async def _transcribe(
        self, work: Callable[[], Awaitable[Transcript]], job: Job, span: Span, done: Done
    ) -> None:
        try:
            with working_on(job):
                heard = await work()
        except Exception as error:
            heard, self.timeline.error = None, describe(error)
        else:
            self.timeline.error = None
        span.end = self._now()
        if heard and heard.text and self.began:
            self.timeline.notes.setdefault("first_partial_ms", round((span.end - self.began) * 1000, 1))
        if span in self._pause_spans:
            self.text = heard.text if heard else ""
        done(heard)

    async def _flush_and_look_again(self) -> Transcript:
        """In noise the detector clips a short word's ending, and what is left may sound like nothing."""
        paused_at, is_early = self.paused_at, self.silence_s < WITHIN_A_WORD / LISTEN_RATE
        pushed_to, heard = self._pushed_to, await self.recognition.flush()
        for post_roll in (POST_ROLL, LONG_POST_ROLL) if is_early else (LONG_POST_ROLL,):
            if heard.text or paused_at is None or self.paused_at != paused_at:
                break
            await asyncio.sleep(post_roll / LISTEN_RATE - self.silence_s)
            self.push(post_roll)
            if self._pushed_to > pushed_to:
                note(second_look=True)
                pushed_to, heard = self._pushed_to, await self.recognition.flush()
        return heard


def _cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
