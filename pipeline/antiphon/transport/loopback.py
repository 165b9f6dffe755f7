"""A transport within the process, for a caller that needs no socket."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from antiphon.audio.pcm import Samples
from antiphon.events import Event, ReplyAudio
from antiphon.transport.protocol import AudioSink, Reason, TransportCapabilities


@dataclass(frozen=True)
class Flushed:
    item_id: str
    may_resume: bool


class LoopbackTransport:
    name = "loopback"

    def __init__(self, deliver: Callable[[Event | Flushed], None] = lambda _: None) -> None:
        """`deliver` is given all that the call sends, in order."""
        self.capabilities = TransportCapabilities(carries_events=True)
        self.round_trip: float | None = None  # in seconds, for a caller that simulates a network
        self.is_open = True
        self.reason: Reason | None = None  # why the server hung up, if it did
        self._deliver = deliver
        self._microphone: asyncio.Queue[tuple[Samples, float] | None] = asyncio.Queue()

    # The caller's end

    def speak(self, samples: Samples) -> None:
        if self.is_open:
            self._microphone.put_nowait((samples, asyncio.get_running_loop().time()))

    def leave(self) -> None:
        self._microphone.put_nowait(None)

    # The call's end

    async def receive(self, session: AudioSink) -> None:
        while packet := await self._microphone.get():
            await session.hear(*packet)

    def reception(self) -> None:
        return None

    def round_trip_s(self) -> float | None:
        return self.round_trip

    def send_audio(self, audio: ReplyAudio) -> None:
        self._deliver(audio)

    def flush(self, item_id: str, may_resume: bool) -> None:
        self._deliver(Flushed(item_id, may_resume))

    def send_event(self, event: Event) -> None:
        self._deliver(event)

    async def hang_up(self, reason: Reason | None) -> None:
        self.is_open, self.reason = False, reason
