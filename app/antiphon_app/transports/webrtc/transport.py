"""The Realtime protocol over a WebRTC connection, and over any sideband sockets beside it."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import structlog
from starlette.websockets import WebSocket

from antiphon import events
from antiphon.call.session import Session
from antiphon.dialog.machines import Outcome
from antiphon.tasks import Signal, first_of
from antiphon.transport.protocol import HUNG_UP, Reason, TransportCapabilities
from antiphon.transport.reception import Reception
from antiphon_app.server.admission import Admission
from antiphon_app.server.limits import UNREAD
from antiphon_app.transports.media.paced_line import PACED, PacedLine
from antiphon_app.transports.realtime.client_events import Json, SessionFields
from antiphon_app.transports.realtime.client_reader import error_for, messages_of, read_client
from antiphon_app.transports.realtime.outbox import Outbox, encode_event
from antiphon_app.transports.realtime.protocol import RealtimeProtocol
from antiphon_app.transports.realtime.server_events import EventEncoder
from antiphon_app.transports.realtime.transport import accept, close_code
from antiphon_app.transports.webrtc.peer import Peer

WITH_EVENTS = replace(PACED, carries_events=True)
CONNECT_WITHIN_S = 15
LAST_EVENTS_S = 0.15

log = structlog.get_logger()


class WebRtcTransport(PacedLine):
    name = "webrtc"

    def __init__(
        self, admission: Admission, preset: SessionFields | None, asked: SessionFields | None
    ) -> None:
        """`preset` comes from a client secret, and `asked` with the offer."""
        super().__init__()
        self.peer = Peer(admission.settings, self.frames())
        self._admission = admission
        self._preset, self._asked = preset, asked
        self._encoder = EventEncoder()
        self._sidebands: list[Outbox] = []
        self._session: Session | None = None
        self._ending: Reason | None = None
        self._is_over = False
        self._changed = Signal()
        self._response_id = ""
        self._is_audible = False

    @property
    def capabilities(self) -> TransportCapabilities:
        return WITH_EVENTS

    def reception(self) -> Reception:
        return self.peer.reception

    async def connected(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_WITHIN_S):
                await first_of(self.peer.is_open.wait(), self.peer.is_closed.wait())
        if not (is_open := self.peer.is_open.is_set() and not self.peer.is_closed.is_set()):
            log.warning(
                "a WebRTC call never connected; if that is common, see webrtc.public_ip and webrtc.turn"
            )
        return is_open

    def end(self) -> None:
        """For the key's holder, who may ask before the call has connected."""
        if self._session:
            self._session.hang_up(at_once=True)
        else:
            self.peer.is_closed.set()

    def send_audio(self, audio: events.ReplyAudio) -> None:
        super().send_audio(audio)
        if not self._is_audible:
            self._is_audible = True
            self._tell_all({"type": "output_audio_buffer.started", "response_id": self._response_id})

    def send_event(self, event: events.Event) -> None:
        for encoded in self._encoder.encode(event):
            if encoded["type"] != "response.output_audio.delta":
                self._tell_all(encoded)
        if isinstance(event, events.ReplyStarted) and event.spoken:
            self._response_id = event.reply_id
        elif (
            isinstance(event, events.ReplyEnded) and event.reply_id == self._response_id and self._is_audible
        ):
            self._is_audible = False
            ending = "cleared" if event.outcome in (Outcome.INTERRUPTED, Outcome.CANCELLED) else "stopped"
            self._tell_all({"type": f"output_audio_buffer.{ending}", "response_id": event.reply_id})

    async def receive(self, session: Session) -> Reason | None:
        async def until_closed() -> None:
            await self.peer.is_closed.wait()

        def send(event: Json) -> None:
            self.peer.send(encode_event(event))

        protocol = RealtimeProtocol(
            session, self._admission.settings, self._preset, self._encoder, send, self._asked
        )
        self._session = session
        self._changed.notify()
        reading = read_client(self.peer.next_message, protocol, self._admission, send)
        await first_of(until_closed(), reading, self.peer.input.run(session))
        return UNREAD if self.peer.has_overflowed else None

    async def hang_up(self, reason: Reason | None) -> None:
        if reason and reason is not HUNG_UP:
            self._tell_all(error_for(reason, self._encoder))
        elif reason and self._encoder.has_extensions:  # a data channel closes with no reason
            self._tell_all({"type": "antiphon.hung_up"})
        await asyncio.sleep(LAST_EVENTS_S if reason else 0)
        self._ending = reason

    async def close(self) -> None:
        self._is_over = True
        self._changed.notify()
        await self.peer.close()

    async def join(self, socket: WebSocket) -> None:
        """Lets the key's holder watch and steer the call until it ends, free of any secret's locks."""
        outbox = Outbox(socket)
        await accept(socket)
        await self._changed.until(lambda: bool(self._session) or self._is_over)
        if self._session and not self._is_over:
            protocol = RealtimeProtocol(
                self._session, self._admission.settings, None, self._encoder, outbox.add, joins=True
            )
            self._sidebands.append(outbox)
            try:
                reading = read_client(messages_of(socket), protocol, self._admission, outbox.add)
                over = self._changed.until(lambda: self._is_over)
                await first_of(reading, over, outbox.keep_sending(), outbox.overflow())
            finally:
                self._sidebands.remove(outbox)
        await outbox.close(None, close_code(self._ending), self._ending.code if self._ending else "")

    def _tell_all(self, event: Json) -> None:
        self.peer.send(encode_event(event))
        for outbox in self._sidebands:
            outbox.add(event)
