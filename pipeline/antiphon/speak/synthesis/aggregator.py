"""Reads a text as it is written, and keeps a few chunks of it ready for the voice."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from antiphon.speak.text import Chunk, Chunker
from antiphon.tasks import Signal
from antiphon.trace.timeline import Span, Timeline

MOST_CHUNKS_WAITING = 4
LONGEST_PUSH = 400  # characters that are cut into chunks in one go, while every other call waits
STALL_S = 1.5  # a writer that has not finished a chunk by then is spoken as far as it has got
# When the first chunk has taken this long, a short clause will do, and later any four words at a fair break.
SHORT_CLAUSE_AFTER_S, FEW_WORDS_AFTER_S = 0.04, 0.11
WATCH_EVERY_S = 0.05


class TextAggregator:
    def __init__(
        self, chunker: Chunker, timeline: Timeline, progress: Signal, is_needed: Callable[[], bool]
    ) -> None:
        """`is_needed` says whether the listener will hear a hole unless the voice gets a chunk now."""
        self.chunks: deque[Chunk] = deque()
        self.is_written = False
        self.failure: Exception | None = None
        self._chunker = chunker
        self._timeline = timeline
        self._progress = progress
        self._is_needed = is_needed
        self._first_chunk: Span | None = None
        self._watch: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    async def read(self, text: AsyncGenerator[str, None]) -> None:
        try:
            async with aclosing(text):
                async for token in text:
                    for at in range(0, len(token) or 1, LONGEST_PUSH):
                        if at:
                            await asyncio.sleep(0)
                        self._push(token[at : at + LONGEST_PUSH])
                        await self._progress.until(lambda: len(self.chunks) < MOST_CHUNKS_WAITING)
        except Exception as error:
            self.failure = error
        finally:
            self._stop_watching()
        self.is_written = True
        self._queue(self._chunker.finish())

    def shorten_next(self, words: int) -> None:
        self.chunks.extendleft(reversed(self._chunker.split(self.chunks.popleft(), words)))

    def _push(self, token: str) -> None:
        now = self._loop.time()
        span = self._first_chunk = self._first_chunk or self._timeline.add("chunk", now)
        if self._chunker.thinking and span.end is None:
            span.notes["thinking_ms"] = round((now - span.start) * 1000, 1)
        chunks = self._chunker.push(token)
        if not chunks and span.end is None and now - span.start > SHORT_CLAUSE_AFTER_S and self._is_needed():
            chunks = self._chunker.hurry(at_a_clause=now - span.start < FEW_WORDS_AFTER_S)
        if chunks:
            self._queue(chunks)
        if self._watch is None and not self._chunker.thinking:
            self._watch_from(now)

    def _watch_from(self, since: float) -> None:
        self._watch = self._loop.call_later(WATCH_EVERY_S, self._check, since)

    def _check(self, since: float) -> None:
        """A slow writer costs the listener a shorter chunk, and a stalled one a broken phrase."""
        assert self._first_chunk
        is_first = self._first_chunk.end is None
        if self.chunks or not self._is_needed():
            self._watch_from(since)
        elif not is_first and (chunks := self._chunker.hurry()):
            self._queue(chunks)
            self._watch_from(self._loop.time())
        elif self._loop.time() - since > STALL_S - WATCH_EVERY_S / 2:
            if (chunks := self._chunker.flush()) and is_first:
                self._first_chunk.notes["flushed"] = True
            self._queue(chunks)
        else:
            self._watch_from(since)

    def _stop_watching(self) -> None:
        if self._watch:
            self._watch.cancel()
        self._watch = None

    def _queue(self, chunks: list[Chunk]) -> None:
        self._stop_watching()
        if chunks and self._first_chunk and self._first_chunk.end is None:
            self._first_chunk.end = self._loop.time()
        self.chunks.extend(chunks)
        self._progress.notify()
