"""A simulated microphone, which is open for as long as it runs."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cache

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples, silence

FRAME_S = 0.02
FRAME = round(FRAME_S * CALL_RATE)
HISS_DB = -66  # no real microphone gives digital silence

Lag = Counter[int]  # how many frames left how many milliseconds late


class Microphone:
    def __init__(self, hiss: bool = True, lag: Lag | None = None) -> None:
        self.position = 0  # samples sent
        self.room: Callable[[int], Samples] | None = None  # what else is in the frame that starts at a sample
        self.delay: Callable[[], float] = lambda: 0  # of the next frame, on its way to the server
        self._hiss = _hiss() if hiss else silence(FRAME)
        self._lag = Counter() if lag is None else lag
        self._sounds: list[tuple[int, Samples]] = []  # each with its first sample's position
        self._now = asyncio.get_running_loop().time
        self.opened_at = self._now()

    def say(self, audio: Samples, at: int | None = None) -> float:
        """Mixes `audio` in from now, or from the sample `at`. Returns the time of its first sample."""
        at = round((self._now() - self.opened_at) * CALL_RATE) if at is None else at
        self._sounds.append((at, audio))
        return self.opened_at + at / CALL_RATE

    def hush(self) -> None:
        self._sounds.clear()

    async def run(self, send: Callable[[Samples], Awaitable[None]], until: int | None = None) -> None:
        """Sends each frame once its last sample has been spoken, as a sound card would."""
        while until is None or self.position < until:
            due = self.opened_at + (self.position + FRAME) / CALL_RATE + self.delay()
            if (early_s := due - self._now()) > 0:  # a backlog behind a full socket is not our lag
                await asyncio.sleep(early_s)
                self._lag[round(1000 * (self._now() - due))] += 1
            await send(self.next_frame())

    def next_frame(self) -> Samples:
        start, self.position = self.position, self.position + FRAME
        frame = self._hiss[start % len(self._hiss) :][:FRAME].copy()
        self._sounds = [(at, audio) for at, audio in self._sounds if at + len(audio) > start]
        for at, audio in self._sounds:
            part = audio[max(start - at, 0) : max(self.position - at, 0)]
            frame[max(at - start, 0) :][: len(part)] += part
        return frame + self.room(start) if self.room else frame


@cache
def _hiss() -> Samples:
    return np.random.default_rng(0).normal(0, 10 ** (HISS_DB / 20), 10 * CALL_RATE).astype(np.float32)
