"""Turns text into a track while the text is still being written."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.audio.resample import Resampler
from antiphon.engines.job import Job, Urgency, Voicing, working_on
from antiphon.engines.protocols import Tts
from antiphon.speak.text import Chunk, Chunker
from antiphon.speak.track import Passage, Track
from antiphon.tasks import Signal
from antiphon.trace.timeline import Span, Timeline

MOST_CHUNKS_WAITING = 4
LOW_BUFFER_S = 0.6
STALL_S = 1.5  # a writer that has not finished a chunk by then is spoken as far as it has got


class Synthesis:
    """Reads text and synthesises it at the same time, each only a little ahead of the next."""

    def __init__(
        self,
        tts: Tts,
        chunker: Chunker,
        timeline: Timeline,
        buffered_s: Callable[[], float],
        request_id: str | None = None,
        voicing: Voicing | None = None,
    ) -> None:
        self.track = Track()
        self.progress = Signal()
        self.ahead_s = 1.0  # no new chunk starts while this much audio waits to be played
        self.finished = False
        self.failure: Exception | None = None
        self._tts = tts
        self._chunker = chunker
        self._timeline = timeline
        self._buffered_s = buffered_s
        self._request_id = request_id
        self._voicing_asked = voicing or Voicing()
        self._chunks: deque[Chunk] = deque()
        self._written = False
        self._voicing = False
        self._wanted_since = 0.0
        self._first_chunk: Span | None = None
        self._first_packet: Span | None = None
        self._stall: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    async def run(self, text: AsyncGenerator[str, None]) -> None:
        """If the writer fails, what it wrote is still spoken. Either failure is kept in `failure`."""
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self._read(text))
            try:
                await self._speak()
            except Exception as error:
                self.failure = error
            reading.cancel()
            self.finished = True
            self.progress.notify()

    @property
    def first_packet_at(self) -> float | None:
        return self._first_packet.end if self._first_packet else None

    def writer_urgency(self) -> Urgency:
        return Urgency.NORMAL if self._chunks or self._voicing else self._urgency()

    def _urgency(self) -> Urgency:
        if not self.track.length:
            return Urgency.WAITING
        return Urgency.UNDERRUN if self._buffered_s() < LOW_BUFFER_S else Urgency.NORMAL

    async def _read(self, text: AsyncGenerator[str, None]) -> None:
        try:
            async with aclosing(text):
                async for token in text:
                    self._push(token)
                    await self.progress.until(lambda: len(self._chunks) < MOST_CHUNKS_WAITING)
        except Exception as error:
            self.failure = error
        finally:
            self._stop_stall_timer()
        self._written = True
        self._queue(self._chunker.finish())

    def _push(self, token: str) -> None:
        now = self._loop.time()
        span = self._first_chunk = self._first_chunk or self._timeline.add("chunk", now)
        if self._chunker.thinking and span.end is None:
            span.notes["thinking_ms"] = round((now - span.start) * 1000, 1)
        if chunks := self._chunker.push(token):
            self._queue(chunks)
        elif self._stall is None and not self._chunker.thinking:
            self._stall = self._loop.call_later(STALL_S, self._flush_if_starved)

    def _flush_if_starved(self) -> None:
        if self._chunks or self._voicing or self._buffered_s() > LOW_BUFFER_S:
            self._stall = self._loop.call_later(LOW_BUFFER_S / 2, self._flush_if_starved)
        else:
            self._queue(self._chunker.flush())

    def _stop_stall_timer(self) -> None:
        if self._stall:
            self._stall.cancel()
        self._stall = None

    def _queue(self, chunks: list[Chunk]) -> None:
        self._stop_stall_timer()
        if chunks and self._first_chunk and self._first_chunk.end is None:
            self._first_chunk.end = self._loop.time()
        self._chunks.extend(chunks)
        self.progress.notify()

    async def _speak(self) -> None:
        context = ""
        while True:
            await self.progress.until(lambda: bool(self._chunks) or self._written)
            if not self._chunks:
                return
            if self._buffered_s() >= self.ahead_s:
                await self.progress.until(lambda: self._buffered_s() < self.ahead_s)
                self._wanted_since = self._loop.time()
            chunk, self._voicing = self._chunks.popleft(), True
            self.progress.notify()
            await self._synthesise(chunk, context)
            context, self._voicing = chunk.spoken, False

    async def _synthesise(self, chunk: Chunk, context: str) -> None:
        whole = self._timeline.add("synthesis", self._loop.time())
        self._first_packet = self._first_packet or self._timeline.add("tts", whole.start)
        passage, resampler = Passage(chunk, self.track.length), None
        self.track.script.passages.append(passage)
        with working_on(Job(self._urgency, self._request_id, whole.notes, self._voicing_asked)):
            async with aclosing(self._tts.stream(chunk.spoken, context)) as stream:
                async for speech in stream:
                    resampler = resampler or Resampler(speech.rate, CALL_RATE)
                    passage.timed += speech.words
                    self._append(resampler.push(speech.samples), whole)
        if resampler:
            self._append(resampler.flush(), whole)
        passage.end, whole.end = self.track.length, self._loop.time()
        whole.notes["audio_ms"] = round((passage.end - passage.start) * 1000 / CALL_RATE)

    def _append(self, samples: Samples, chunk: Span) -> None:
        if not len(samples):
            return
        now = self._loop.time()
        if self.track.length:
            self._timeline.keep_highest("longest_chunk_gap_ms", (now - self._wanted_since) * 1000)
            self._timeline.keep_lowest("lowest_buffer_ms", self._buffered_s() * 1000)
        elif self._first_packet:
            self._first_packet.finish_within(chunk, now)
        self._wanted_since = now
        self.track.append(samples)
        self.progress.notify()
