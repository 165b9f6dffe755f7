"""Synthesises one chunk of text, and times it."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import structlog

from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.audio.resample import Resampler
from antiphon.engines.protocols import Speech
from antiphon.engines.runtime.job import JobReport
from antiphon.speak.synthesis.track import Passage
from antiphon.trace.timeline import Span

log = structlog.get_logger()


class ChunkSynthesis:
    """Its audio waits here until every chunk before it is in the track."""

    def __init__(self, number: int, passage: Passage, span: Span) -> None:
        self.number = number
        self.passage = passage
        self.span = span
        self.report = JobReport()
        self.waiting: deque[Samples] = deque()
        self.audio_s = 0.0
        self.first_packet_s = 0.0
        self.head_start_s = 0.0  # see Pace

    @property
    def is_over(self) -> bool:
        return self.span.end is not None

    async def record(
        self, stream: AsyncGenerator[Speech, None], longest_s: float, arrived: Callable[[], None]
    ) -> None:
        loop, resampler = asyncio.get_running_loop(), None
        async with aclosing(stream):
            async for speech in stream:
                resampler = resampler or Resampler(speech.rate, CALL_RATE)
                room = round((longest_s - self.audio_s) * speech.rate)
                self.passage.timed += speech.words
                if len(samples := speech.samples[:room]):
                    self._time(loop.time(), len(samples) / speech.rate)
                    self.waiting.append(resampler.push(samples))
                    arrived()
                if len(speech.samples) > room:
                    self.passage.capped = self.span.notes["capped"] = True
                    log.warning("the voice went on too long for its text, and was cut off")
                    break
        if resampler:
            self.waiting.append(resampler.flush())
        self.span.end, self.passage.cached = loop.time(), self.report.cached

    def _time(self, now: float, audio_s: float) -> None:
        # Waiting for a core is not the voice's doing, and stops once the audio is urgent.
        took_s = max(0, now - self.span.start - self.report.queued_s)
        if not self.audio_s:
            self.first_packet_s = took_s
        self.head_start_s = max(self.head_start_s, took_s - self.audio_s)
        self.audio_s += audio_s
