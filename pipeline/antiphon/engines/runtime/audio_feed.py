"""The audio of speech that is still going on."""

import asyncio
from collections.abc import AsyncIterator, Callable

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE, Samples, silence
from antiphon.engines.runtime.job import still_working
from antiphon.tasks import Signal

SHORTEST_PIECE, LONGEST_PIECE = LISTEN_RATE // 25, LISTEN_RATE  # that a reader is given at once


class AudioFeed:
    """Each reader gets it from the start, so a second attempt loses nothing."""

    def __init__(self, audio: Samples | None = None) -> None:
        self.has_ended = False
        self.length = 0
        self._pieces: list[Samples] = []
        self._changed = Signal()
        if audio is not None:
            self.push(audio)

    @property
    def so_far(self) -> Samples:
        return np.concatenate([silence(0), *self._pieces])

    def push(self, audio: Samples) -> None:
        self._pieces.append(audio)
        self.length += len(audio)
        self._changed.notify()

    def end(self) -> None:
        self.has_ended = True
        self._changed.notify()

    async def read(self, count: Callable[[int], None] = lambda _: None) -> AsyncIterator[Samples]:
        """`count` is told the length of each piece. A deadline runs only while the engine is not reading."""
        place = read = 0
        while True:
            await self._changed.until(lambda: self.has_ended or self.length - read >= SHORTEST_PIECE)  # noqa: B023
            if read == self.length:
                return
            waiting = np.concatenate(self._pieces[place:])
            place, read = len(self._pieces), self.length
            for at in range(0, len(waiting), LONGEST_PIECE):
                still_working()
                count(len(piece := waiting[at : at + LONGEST_PIECE]))
                yield piece
                await asyncio.sleep(0)  # a backlog must not hold up other calls
