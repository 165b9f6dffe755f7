"""Turn detection for one call: asks the end-of-turn model about a pause, and reports its score as a fact."""

import asyncio
from collections.abc import Callable

import structlog

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.dialog import effects, facts
from antiphon.engines.protocols import TurnDetector
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.errors import describe
from antiphon.listen.segment import SpeechSegment
from antiphon.tasks import Tasks

MODEL_HEARS = 8 * LISTEN_RATE
POST_ROLL = LISTEN_RATE // 10  # the same whenever it is asked, since silence moves its score

log = structlog.get_logger()


class TurnDetectionStream:
    def __init__(self, model: TurnDetector, tasks: Tasks, tell: Callable[[facts.Fact], None]) -> None:
        self._model = model
        self._tasks = tasks
        self._tell = tell
        self._wanted: effects.ScoreTurn | None = None

    def want(self, effect: effects.ScoreTurn | None) -> None:
        """Replaces any request that has not been started."""
        self._wanted = effect

    def advance(self, segment: SpeechSegment) -> None:
        """Starts the wanted score once the pause is long enough for it to matter."""
        if (wanted := self._wanted) and segment.silence_s >= wanted.after_s:
            self._wanted = None
            audio = segment.audio(POST_ROLL, MODEL_HEARS)
            segment.evidence.append(self._tasks.spawn(self._score(wanted.take, segment, audio)))

    async def _score(self, take: int, segment: SpeechSegment, audio: Samples) -> None:
        span, score = segment.add_pause_span("turn_model"), None
        try:
            with working_on(Job(lambda: Urgency.WAITING, segment.request_id)):
                score = min(1.0, max(0.0, float(await self._model.score(audio, segment.recognition.text))))
        except Exception as error:
            log.warning("the end-of-turn model failed", reason=describe(error))
        else:
            span.end, span.notes["score"] = asyncio.get_running_loop().time(), round(score, 3)
        self._tell(facts.TurnScored(take, score))
