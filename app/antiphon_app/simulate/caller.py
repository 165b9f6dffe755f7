"""The simulated caller: a microphone and a loudspeaker, on a call in this process or over a socket."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Self, TypeVar

from antiphon import events
from antiphon.audio.pcm import Samples
from antiphon.call.session import Session
from antiphon.transport.loopback import Flushed, LoopbackTransport
from antiphon.transport.protocol import Transport
from antiphon_app.server.call_runner import run_call
from antiphon_app.simulate.loudspeaker import Loudspeaker
from antiphon_app.simulate.microphone import Microphone

E = TypeVar("E")


class Caller:
    poll_s = 0.1  # times are taken as things happen, so this delays only the caller's next move

    def __init__(self, microphone: Microphone, loudspeaker: Loudspeaker) -> None:
        self.microphone = microphone
        self.loudspeaker = loudspeaker
        self.is_open = True
        self.now = asyncio.get_running_loop().time

    async def until(self, condition: Callable[[], object], deadline: float = float("inf")) -> None:
        """Returns when `condition` holds, the `deadline` has passed, or the call has ended."""
        while self.is_open and not condition() and self.now() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(self.poll_s)


class LoopbackCaller(Caller):
    poll_s = 0.005

    def __init__(self, new_session: Callable[[Transport], Session], hiss: bool = False) -> None:
        super().__init__(Microphone(hiss), Loudspeaker(keeps_audio=True))
        self.log: list[tuple[float, events.Event]] = []  # all that the call has sent, with when
        self.delay: Callable[[], float] = lambda: 0  # of the next packet, on its way to the loudspeaker
        self.transport = LoopbackTransport(self._receive)
        self.session = new_session(self.transport)
        self._last_arrival = 0.0

    @asynccontextmanager
    async def calling(self, microphone: bool = True) -> AsyncIterator[Self]:
        """Holds the call for as long as the block lasts."""
        call = asyncio.create_task(run_call(self.session, self.transport))
        call.add_done_callback(lambda _: setattr(self, "is_open", False))
        speaking = asyncio.create_task(self.microphone.run(self.send, None if microphone else 0))
        try:
            yield self
        finally:
            speaking.cancel()
            self.transport.leave()
            await call

    def seen(self, kind: type[E]) -> list[E]:
        return [event for _, event in self.log if isinstance(event, kind)]

    async def send(self, frame: Samples) -> None:
        self.transport.speak(frame)

    def _receive(self, sent: events.Event | Flushed) -> None:
        arrival = self._last_arrival = max(self._last_arrival, self.now() + self.delay())
        if isinstance(sent, Flushed):
            self.loudspeaker.flush(arrival)
            return
        self.log.append((self.now(), sent))
        if isinstance(sent, events.ReplyAudio):
            self.loudspeaker.play(sent.item_id, sent.samples, arrival)
        elif isinstance(sent, events.ReplyResumed):
            self.loudspeaker.expect_pause()
