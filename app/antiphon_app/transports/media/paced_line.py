"""The part of a transport that holds a reply's audio, for a line that takes one frame every 20 ms."""

import asyncio
from collections.abc import AsyncIterator

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples, silence
from antiphon.events import Event, ReplyAudio
from antiphon.transport.protocol import TransportCapabilities
from antiphon.transport.reception import Reception

FRAME_S = 0.02
FRAME = round(FRAME_S * CALL_RATE)
FADE = CALL_RATE // 200
LONGEST_CATCH_UP_S = 0.2

# The audio waits here rather than at the caller's end, so a pause is heard at once.
PACED = TransportCapabilities(lead_s=0.08, can_pause=True)


class PacedLine:
    def __init__(self) -> None:
        self._unsent = silence(0)

    @property
    def capabilities(self) -> TransportCapabilities:
        return PACED

    def reception(self) -> Reception | None:
        return None

    def round_trip_s(self) -> float | None:
        return None

    def send_audio(self, audio: ReplyAudio) -> None:
        self._unsent = np.concatenate([self._unsent, audio.samples])

    def flush(self, item_id: str, may_resume: bool) -> None:
        tail = self._unsent[:FADE]
        self._unsent = tail * np.linspace(1, 0, len(tail), dtype=np.float32)

    def send_event(self, event: Event) -> None:
        """A plain line carries none."""

    async def frames(self) -> AsyncIterator[Samples]:
        """Each as it is due, and silence between replies, which keeps the far end and any NAT open."""
        now = asyncio.get_running_loop().time
        due = now()
        while True:
            frame, self._unsent = self._unsent[:FRAME], self._unsent[FRAME:]
            yield frame if len(frame) == FRAME else np.concatenate([frame, silence(FRAME - len(frame))])
            due = max(due + FRAME_S, now() - LONGEST_CATCH_UP_S)
            await asyncio.sleep(due - now())
