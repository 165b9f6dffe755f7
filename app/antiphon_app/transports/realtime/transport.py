"""The Realtime protocol over a WebSocket, as a transport."""

import asyncio
from dataclasses import replace

from starlette.websockets import WebSocket

from antiphon.call.session import Session
from antiphon.events import Event, ReplyAudio
from antiphon.tasks import first_of
from antiphon.transport.protocol import HUNG_UP, Reason, TransportCapabilities
from antiphon_app.server import limits
from antiphon_app.server.admission import Admission
from antiphon_app.server.sockets.protocols import control_of
from antiphon_app.transports.realtime.client_events import SessionFields
from antiphon_app.transports.realtime.client_reader import error_for, messages_of, read_client
from antiphon_app.transports.realtime.outbox import Outbox
from antiphon_app.transports.realtime.protocol import RealtimeProtocol
from antiphon_app.transports.realtime.server_events import EventEncoder

STOCK_CLIENT = TransportCapabilities(reports_playback=True, carries_events=True)
AFTER_HELLO = replace(STOCK_CLIENT, lead_s=1.0, can_pause=True)

LAST_MESSAGES_S = 0.1

NORMAL, POLICY_VIOLATION, INTERNAL_ERROR, SERVICE_RESTART = 1000, 1008, 1011, 1012  # WebSocket close codes


class RealtimeTransport:
    name = "websocket"

    def __init__(self, socket: WebSocket, admission: Admission, preset: SessionFields | None) -> None:
        """`preset` comes from a client secret."""
        self._socket = socket
        self._admission = admission
        self._preset = preset
        self._outbox = Outbox(socket)
        self._encoder = EventEncoder()

    @property
    def capabilities(self) -> TransportCapabilities:
        return AFTER_HELLO if self._encoder.has_extensions else STOCK_CLIENT

    def reception(self) -> None:
        return None

    def round_trip_s(self) -> float | None:
        return control_of(self._socket).round_trip_s()

    def send_audio(self, audio: ReplyAudio) -> None:
        self.send_event(audio)

    def flush(self, item_id: str, may_resume: bool) -> None:
        # A pause has an event of its own, and a stock client flushes when it hears that speech has started.
        if self._encoder.has_extensions and not may_resume:
            self._outbox.add({"type": "antiphon.flush", "item_id": item_id})

    def send_event(self, event: Event) -> None:
        for encoded in self._encoder.encode(event):
            self._outbox.add(encoded)

    async def receive(self, session: Session) -> Reason | None:
        settings = self._admission.settings
        protocol = RealtimeProtocol(session, settings, self._preset, self._encoder, self._outbox.add)
        await accept(self._socket)
        reading = read_client(messages_of(self._socket), protocol, self._admission, self._outbox.add)
        await first_of(reading, self._outbox.keep_sending(), self._outbox.overflow(), self._gone())
        return limits.UNREAD if self._outbox.has_overflowed else None

    async def hang_up(self, reason: Reason | None) -> None:
        if reason:
            error = None if reason is HUNG_UP else error_for(reason, self._encoder)
            await self._outbox.close(error, close_code(reason), reason.code)

    async def _gone(self) -> None:
        """Returns soon after the client has hung up, even if some of what it sent has not been reached."""
        await control_of(self._socket).closed.wait()
        await asyncio.sleep(LAST_MESSAGES_S)


async def accept(socket: WebSocket) -> None:
    await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)


def close_code(reason: Reason | None) -> int:
    if reason is None or reason is HUNG_UP:
        return NORMAL
    if reason is limits.STOPPING:
        return SERVICE_RESTART
    return INTERNAL_ERROR if reason.is_servers_doing else POLICY_VIOLATION
