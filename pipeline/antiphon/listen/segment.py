"""One stretch of the user's speech while it is being collected, and the models' work on it."""

import asyncio
from collections.abc import Callable

import structlog

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.protocols import Asr, Transcript, TurnModel
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.errors import describe
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.recognition import RollingTranscript
from antiphon.tasks import Tasks
from antiphon.trace.timeline import Span, Timeline

POST_ROLL = LISTEN_RATE // 5
LONG_POST_ROLL = 2 * POST_ROLL
PARTIAL_EVERY = LISTEN_RATE * 7 // 10
SETTLE_AFTER = 8 * LISTEN_RATE
SETTLING_PAUSE = LISTEN_RATE * 3 // 10  # long enough to lie between words
TURN_MODEL_HEARS = 8 * LISTEN_RATE
TURN_MODEL_POST_ROLL = LISTEN_RATE // 10  # whenever it is asked, since silence moves its score

log = structlog.get_logger()


class SpeechSegment:
    def __init__(self, ear: AudioInput, asr: Asr, tasks: Tasks, start: int, now: float) -> None:
        self.start = start
        self.began = ear.last_onset  # on the event loop's clock
        self.request_id: str | None = None
        self.voice_end = ear.position
        self.timeline = Timeline(origin=now)
        self.transcript = RollingTranscript(start)
        self.paused_at: float | None = None
        self.sealed = False  # it has been ended by force, so more voice is not part of it
        self.text: str | None = None  # of everything up to this pause
        self.score: float | None = None
        self.weighing: list[asyncio.Task[None]] = []  # the work that the endpointer waits for
        self._ear = ear
        self._stretch_began = ear.last_onset
        self._asr = asr
        self._tasks = tasks
        self._side_work: list[asyncio.Task[None]] = []
        self._partial_at = ear.position
        self._pause_spans: list[Span] = []
        self._loop = asyncio.get_running_loop()

    def pause(self, shed: bool) -> None:
        self.paused_at = self._loop.time()
        self.timeline.add("speech", self._stretch_began, max(self._stretch_began, self.timeline.origin))
        self._pause_spans = [self.timeline.add("pause", self.timeline.origin, self.paused_at)]
        if shed:
            self._pause_spans[0].notes["shed"] = True

    def ask(self, turn_model: TurnModel) -> None:
        end = self.voice_end + TURN_MODEL_POST_ROLL
        audio = self._ear.cut(max(self.start, end - TURN_MODEL_HEARS), end)
        self.weighing.append(self._tasks.spawn(self._score(turn_model, audio)))

    def go_on(self, voice_start: int, keep_takes: bool) -> None:
        """The voice is back, so what was learned in the pause is out of date."""
        pause = voice_start - self.voice_end
        is_long = self.voice_end - self.transcript.open_from > SETTLE_AFTER
        if self.text and is_long and pause >= SETTLING_PAUSE:
            self.transcript.settle(self.voice_end + pause // 2)
        if keep_takes:
            self._side_work += self.weighing
        else:
            _cancel(self.weighing)
        self._stretch_began = self._ear.last_onset
        for span in self._pause_spans:
            span.discarded = True
            span.end = span.end or self._loop.time()
        self.weighing, self._pause_spans = [], []
        self.paused_at = self.text = self.score = None

    def take(self, urgency: Urgency, whole: bool, done: Callable[[Transcript | None], None]) -> None:
        """Transcribe the speech so far. `done` gets none if that fails."""
        span = self.timeline.add("asr" if whole else "partial", self._loop.time())
        audio = self._audio(POST_ROLL)
        span.notes["audio_ms"] = len(audio) * 1000 // LISTEN_RATE
        job = Job(lambda: urgency, self.request_id, span.notes)
        if whole:
            self._pause_spans.append(span)
        if urgency is Urgency.WAITING:
            _cancel(self._side_work)
        task = self._tasks.spawn(self._transcribe(audio, job, span, done))
        (self.weighing if whole else self._side_work).append(task)
        self._partial_at = self._ear.position

    @property
    def is_due_a_partial(self) -> bool:
        if self.paused_at is not None or self.voice_end - self._partial_at < PARTIAL_EVERY:
            return False
        self._side_work = [task for task in self._side_work if not task.done()]
        return not self._side_work

    def close(self, keep_take: bool) -> None:
        _cancel(self._side_work if keep_take else self._side_work + self.weighing)

    async def _transcribe(
        self, audio: Samples, job: Job, span: Span, done: Callable[[Transcript | None], None]
    ) -> None:
        try:
            with working_on(job):
                heard = await self._asr.transcribe(audio, self.transcript.agreed)
                if not heard.text and job.urgency() is Urgency.WAITING and self.paused_at is not None:
                    heard = await self._look_again(len(audio), span) or heard
        except Exception as error:
            self.timeline.error = describe(error)
            result = None
        else:
            self.timeline.error = None
            self.transcript.revise(heard.text.strip())
            result = Transcript(self.transcript.text, heard.confidence)
        span.end = self._loop.time()
        if result and result.text and self.began:
            self.timeline.notes.setdefault("first_partial_ms", round((span.end - self.began) * 1000, 1))
        if span in self._pause_spans:
            self.text = result.text if result else ""
        done(result)

    async def _look_again(self, length: int, span: Span) -> Transcript | None:
        """In noise the detector clips a short word's ending, and what is left may sound like nothing."""
        await asyncio.sleep((self.voice_end + LONG_POST_ROLL - self._ear.position) / LISTEN_RATE)
        audio = self._audio(LONG_POST_ROLL)
        if len(audio) <= length:
            return None
        span.notes["second_look"] = True
        return await self._asr.transcribe(audio)

    def _audio(self, post_roll: int) -> Samples:
        return self._ear.cut(self.transcript.open_from, self.voice_end + post_roll)

    async def _score(self, model: TurnModel, audio: Samples) -> None:
        span = self.timeline.add("turn_model", self._loop.time())
        self._pause_spans.append(span)
        try:
            with working_on(Job(lambda: Urgency.WAITING, self.request_id)):
                score = await model.score(audio)
        except Exception as error:
            log.warning("the end-of-turn model failed", reason=describe(error))
            return
        span.end, span.notes["score"] = self._loop.time(), round(score, 3)
        if span in self._pause_spans:
            self.score = score


def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
