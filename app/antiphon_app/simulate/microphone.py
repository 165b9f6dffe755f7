"""A microphone that is always open. Its messages are encoded beforehand, so a caller costs almost nothing."""

import asyncio
import base64
import itertools
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from functools import cache

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples, silence, to_pcm16

FRAME_S = 0.02
FRAME = round(FRAME_S * CALL_RATE)
HISS_DB = -66  # no real microphone gives digital silence

Lag = Counter[int]  # how many frames left how many milliseconds late


def encode(audio: Samples) -> list[bytes]:
    """One append event for each frame."""
    padded = np.pad(audio, (0, -len(audio) % FRAME))
    hiss = np.random.default_rng(0).normal(0, 10 ** (HISS_DB / 20), len(padded)).astype(np.float32)
    return [
        b'{"type":"input_audio_buffer.append","audio":"%s"}' % base64.b64encode(to_pcm16(frame))
        for frame in (padded + hiss).reshape(-1, FRAME)
    ]


@cache
def _quiet_room() -> list[bytes]:
    return encode(silence(2 * CALL_RATE))


class Microphone:
    def __init__(self, lag: Lag) -> None:
        self._lag = lag
        self._quiet = itertools.cycle(_quiet_room())
        self._speech: deque[bytes] = deque()
        self._loop = asyncio.get_running_loop()
        self._frame_began = self._loop.time()

    def say(self, frames: Sequence[bytes]) -> float:
        """Returns the time of their first sample."""
        self._speech = deque(frames)
        return self._frame_began

    async def run(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        """Each frame leaves once its last sample has been spoken, as it would from a sound card."""
        while True:
            due = self._frame_began + FRAME_S
            if (early_s := due - self._loop.time()) > 0:  # a backlog behind a full socket is not our lag
                await asyncio.sleep(early_s)
                self._lag[round(1000 * (self._loop.time() - due))] += 1
            self._frame_began = due
            await send(self._speech.popleft() if self._speech else next(self._quiet))
