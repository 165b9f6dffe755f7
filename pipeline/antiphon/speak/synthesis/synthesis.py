"""Turns text into a track while the text is still being written."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from functools import partial

from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.engines.protocols import DeclaredTts
from antiphon.engines.runtime.job import Job, Urgency, Voicing, working_on
from antiphon.speak.synthesis.aggregator import TextAggregator
from antiphon.speak.synthesis.chunk_synthesis import ChunkSynthesis
from antiphon.speak.synthesis.joins import Joiner
from antiphon.speak.synthesis.pace import Pace
from antiphon.speak.synthesis.track import Passage, Track
from antiphon.speak.text import Chunker, count_words
from antiphon.tasks import Signal
from antiphon.trace.timeline import Span, Timeline

LOW_BUFFER_S = 0.6
SPARE_S = 0.25  # beyond the voice's head start, when it cannot wait for a better place to cut
USUAL_WORD_S = 0.35


class Synthesis:
    """Reads text and synthesises it at the same time, each only a little ahead of the next.

    A voice may work on several chunks at once and finish them in any order. They enter the track in theirs.
    """

    def __init__(
        self,
        tts: DeclaredTts,
        chunker: Chunker,
        timeline: Timeline,
        buffered_s: Callable[[], float],
        request_id: str | None = None,
        voicing: Voicing | None = None,
        pace: Pace | None = None,
    ) -> None:
        self.track = Track()
        self.progress = Signal()
        self.ahead_s = 1.0  # no new chunk starts while this much audio waits to be played
        self.chunks_at_once = tts.capabilities.voice.chunks_at_once
        self.most_urgent = Urgency.UNDERRUN
        self.has_whole_text = False  # though it may be read a little at a time
        self.finished = False
        self.failure: Exception | None = None
        self._tts = tts
        self._text = TextAggregator(chunker, timeline, self.progress, self._needs_text)
        self._timeline = timeline
        self._buffered_s = buffered_s
        self._request_id = request_id
        self._voicing = voicing or Voicing()
        self._pace = pace or Pace()
        self._joiner = Joiner()
        self._chunks: deque[ChunkSynthesis] = deque()  # begun, and not yet wholly in the track
        self._latest: ChunkSynthesis | None = None
        self._wanted_since = 0.0
        self._first_packet: Span | None = None
        self._loop = asyncio.get_running_loop()

    async def run(self, text: AsyncGenerator[str, None]) -> None:
        """What came before a failure is still spoken. The writer's or the voice's is kept in `failure`."""
        async with asyncio.TaskGroup() as tasks:
            working = [tasks.create_task(self._text.read(text))]
            working += [tasks.create_task(self._speak()) for _ in range(self.chunks_at_once)]
            await self.progress.until(lambda: self.finished)
            for task in working:
                task.cancel()

    @property
    def first_packet_at(self) -> float | None:
        return self._first_packet.end if self._first_packet else None

    def writer_urgency(self) -> Urgency:
        return Urgency.NORMAL if self._text.chunks or self._chunks else self._urgency()

    def can_start_at(self, position: int, starved_s: float) -> bool:
        """Whether a silent loudspeaker would keep going from `position`, once it had started there.

        One wait is better than a stutter, so a voice that has fallen behind first gets a lead to match.
        """
        unfinished_from = self._chunks[0].passage.start if self._chunks else self.track.length
        if position > unfinished_from:
            cushion_s = starved_s
        else:
            cushion_s = self._pace.cushion_s if position == unfinished_from == 0 else 0
        return self.track.length - position > cushion_s * CALL_RATE

    def _urgency(self, chunk: ChunkSynthesis | None = None) -> Urgency:
        if chunk and self._chunks and chunk is not self._chunks[0]:
            urgency = Urgency.NORMAL
        elif not self.track.length:
            urgency = Urgency.WAITING
        else:
            urgency = Urgency.UNDERRUN if self._buffered_s() < LOW_BUFFER_S else Urgency.NORMAL
        return max(urgency, self.most_urgent)

    def _needs_text(self) -> bool:
        return not self._chunks and self._buffered_s() <= self._pace.head_start_s() + SPARE_S

    async def _speak(self) -> None:
        while True:
            await self.progress.until(lambda: self._could_begin() or self._is_all_said())
            if self._is_all_said():
                self._finish(self._text.failure)
                return
            if self._buffered_s() >= self.ahead_s:
                await self.progress.until(lambda: self._buffered_s() < self.ahead_s)
                self._wanted_since = self._loop.time()
            else:
                await self._synthesise_next()

    def _could_begin(self) -> bool:
        # Until there is audio the first chunk has the voice to itself.
        room = self.chunks_at_once if self.track.length else 1
        return bool(self._text.chunks) and len(self._chunks) < room and not self.finished

    def _is_all_said(self) -> bool:
        return self.finished or (self._text.is_written and not self._text.chunks and not self._chunks)

    def _finish(self, failure: Exception | None) -> None:
        self.finished, self.failure = True, self.failure or failure
        self.progress.notify()

    async def _synthesise_next(self) -> None:
        context = self._latest.passage.chunk.spoken if self._latest else ""
        chunk = self._latest = self._begin_chunk()
        text = chunk.passage.chunk.spoken
        longest_s = self._pace.longest_s(text, self._voicing.speed)
        try:
            urgency = partial(self._urgency, chunk)
            job = Job(urgency, self._request_id, chunk.span.notes, self._voicing, report=chunk.report)
            with working_on(job):
                await chunk.record(self._tts.stream(text, context), longest_s, self._release)
        except Exception as error:
            await self.progress.until(lambda: self._chunks[0] is chunk)
            self._finish(error)
            return
        if not chunk.report.cached:
            self._pace.measure(count_words(chunk.passage.chunk.written), chunk.head_start_s)
            if chunk.number == 0:
                self._pace.measure_opening(chunk.head_start_s - chunk.first_packet_s)
        self._release()

    def _begin_chunk(self) -> ChunkSynthesis:
        self._fit_next_chunk()
        span = self._timeline.add("synthesis", self._loop.time())
        if self._first_packet is None:
            self._first_packet = self._timeline.add("tts", span.start)
            if self._pace.cushion_s:
                self._first_packet.notes["cushion_ms"] = round(self._pace.cushion_s * 1000)
        number = self._latest.number + 1 if self._latest else 0
        self._chunks.append(chunk := ChunkSynthesis(number, Passage(self._text.chunks.popleft()), span))
        if len(self._chunks) == 1:
            self.track.begin(chunk.passage)
        self.progress.notify()
        return chunk

    def _fit_next_chunk(self) -> None:
        """Shorten it to what the voice can have ready before the audio in hand has played."""
        # The rest of a finished text that began in the cache is likely to be there too, if it is left whole.
        is_whole = self.has_whole_text or self._text.is_written
        if self._latest is None or (self._latest.report.cached and is_whole):
            return
        word_s = USUAL_WORD_S / self._voicing.speed
        coming_s = sum(count_words(chunk.passage.chunk.written) * word_s for chunk in self._chunks)
        coming_s -= self._chunks[0].audio_s if self._chunks else 0
        words = count_words(self._text.chunks[0].written)
        affordable = self._pace.affordable(words, self._buffered_s() + max(coming_s, 0), word_s)
        if affordable < words:
            self._text.shorten_next(affordable)

    def _release(self) -> None:
        """Move into the track whatever audio is next in order."""
        while self._chunks:
            chunk = self._chunks[0]
            while chunk.waiting:
                self._append(self._joiner.push(chunk.waiting.popleft()), chunk)
            chunk.passage.trimmed = self._joiner.trimmed
            if not chunk.is_over:
                break
            self._append(self._joiner.finish(chunk.passage.chunk.spoken), chunk)
            chunk.passage.end = self.track.length
            chunk.span.notes["audio_ms"] = round((chunk.passage.end - chunk.passage.start) * 1000 / CALL_RATE)
            self._chunks.popleft()
            if self._chunks:
                self.track.begin(self._chunks[0].passage)
        self.progress.notify()

    def _append(self, samples: Samples, chunk: ChunkSynthesis) -> None:
        if not len(samples):
            return
        now = self._loop.time()
        if self.track.length:
            self._timeline.keep_highest("longest_chunk_gap_ms", (now - self._wanted_since) * 1000)
            self._timeline.keep_lowest("lowest_buffer_ms", self._buffered_s() * 1000)
        elif self._first_packet:
            self._first_packet.finish_within(chunk.span, now)
        self._wanted_since = now
        self.track.append(samples)
