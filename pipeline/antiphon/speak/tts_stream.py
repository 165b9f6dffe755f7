"""Speech without a call: a text goes in, and its audio comes out as fast as it is made and taken."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.engines.protocols import DeclaredTts
from antiphon.engines.runtime.job import Urgency, Voicing
from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.errors import EngineError
from antiphon.settings import Settings
from antiphon.speak.synthesis.pace import Pace
from antiphon.speak.synthesis.synthesis import Synthesis
from antiphon.speak.text import Chunker
from antiphon.speak.text.presets import ASSISTANT, Preset
from antiphon.speak.text_stream import TextStream, no_words
from antiphon.tasks import Tasks
from antiphon.trace.timeline import Timeline

LONGEST_PACKET = CALL_RATE // 5
UNTAKEN_S = 5.0  # no new chunk starts while this much audio has not been taken
AMPLE_S = 15.0  # a listener who has more than this in hand is counted as having this


@dataclass(frozen=True)
class Packet:
    chunk: int
    samples: Samples  # at CALL_RATE


@dataclass(frozen=True)
class Caption:
    """Follows a chunk's last packet."""

    chunk: int
    text: str
    start_ms: int
    end_ms: int


@dataclass
class Figures:
    """Underruns are those of a listener who starts to play at the first packet."""

    first_packet_ms: float | None = None
    total_ms: float | None = None
    audio_ms: int = 0
    underruns: int = 0
    underrun_ms: float = 0
    chunks: int = 0
    cached_chunks: int = 0
    capped_chunks: int = 0


class TtsStream:
    """It forgets what it has handed over, so a chapter takes no more memory than a paragraph."""

    def __init__(
        self,
        tts: DeclaredTts,
        settings: Settings,
        text_stream: TextStream,
        preset: Preset = ASSISTANT,
        pace: Pace | None = None,
        voicing: Voicing | None = None,
        most_urgent: Urgency = Urgency.UNDERRUN,
    ) -> None:
        self.text_stream = text_stream
        self.figures = Figures()
        self._loop = asyncio.get_running_loop()
        self._timeline = Timeline(self._loop.time())
        chunker, pace = (
            Chunker.for_settings(settings, preset, is_from_model=False),
            pace or Pace(settings.tts.speed),
        )
        request_id = f"speech_{secrets.token_hex(8)}"
        self._synthesis = Synthesis(tts, chunker, self._timeline, self._buffered_s, request_id, voicing, pace)
        self._synthesis.ahead_s = AMPLE_S + UNTAKEN_S
        self._synthesis.most_urgent = most_urgent
        self._synthesis.has_whole_text = not text_stream.is_open
        if tts.capabilities.voice.uses_one_core and most_urgent < Urgency.BACKGROUND:
            # No call needs the next core here.
            self._synthesis.chunks_at_once = max(self._synthesis.chunks_at_once, min(cpu_quota(), 2))
        self._track = self._synthesis.track
        self._position = 0
        self._runs_out_at = 0.0

    async def stream(self) -> AsyncGenerator[Packet | Caption, None]:
        """Closing it stops the voice."""
        tasks = Tasks()
        tasks.spawn(self._synthesis.run(self.text_stream.read()))
        try:
            while True:
                asked_at = self._loop.time()
                await self._synthesis.progress.until(self._has_news)
                if self._chunk_is_over():
                    yield self._cue()
                elif self._position < self._track.length:
                    yield self._packet(asked_at)
                else:
                    break
                await asyncio.sleep(0)  # a taker who never waits must not keep calls off the event loop
        finally:
            await tasks.close()
        if self._synthesis.failure:
            raise self._synthesis.failure
        if not self._position:
            silent = EngineError("the voice gave no audio; check that tts.voice speaks the text's language")
            raise silent if self.figures.chunks else no_words()

    def _buffered_s(self) -> float:
        in_hand_s = min(max(0, self._runs_out_at - self._loop.time()), AMPLE_S)
        return (self._track.length - self._position) / CALL_RATE + in_hand_s

    def _has_news(self) -> bool:
        return self._position < self._track.length or self._chunk_is_over() or self._synthesis.finished

    def _chunk_is_over(self) -> bool:
        passages = self._track.alignment.passages
        return bool(passages) and passages[0].end == self._position

    def _packet(self, asked_at: float) -> Packet:
        end = self._track.alignment.passages[0].end or self._track.length
        samples = self._track.read(self._position, min(LONGEST_PACKET, end - self._position))
        figures, now = self.figures, self._loop.time()
        figures.total_ms = round((now - self._timeline.origin) * 1000, 1)
        if figures.first_packet_ms is None:
            figures.first_packet_ms = figures.total_ms
        elif (gap_ms := round((now - max(self._runs_out_at, asked_at)) * 1000)) > 0:
            figures.underruns += 1
            figures.underrun_ms += gap_ms
        self._runs_out_at = max(self._runs_out_at, now) + len(samples) / CALL_RATE
        self._position += len(samples)
        figures.audio_ms = _ms(self._position)
        self._track.forget_before(self._position)
        self._synthesis.progress.notify()
        return Packet(figures.chunks, samples)

    def _cue(self) -> Caption:
        passage = self._track.alignment.passages.pop(0)
        span = next(span for span in self._timeline.spans if span.name == "synthesis")
        self._timeline.spans.remove(span)
        cue = Caption(self.figures.chunks, passage.chunk.written, _ms(passage.start), _ms(self._position))
        self.figures.chunks += 1
        self.figures.cached_chunks += passage.cached
        self.figures.capped_chunks += passage.capped
        return cue


def _ms(samples: int) -> int:
    return round(samples * 1000 / CALL_RATE)
