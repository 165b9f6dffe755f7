"""The Realtime protocol over a WebSocket, as a transport."""

import asyncio
from dataclasses import replace

from starlette.websockets import WebSocket

from antiphon.call.session import Session
from antiphon.events import Event, ReplyAudio
from antiphon.transport.protocol import HUNG_UP, Reason, TransportCapabilities
from antiphon_app.server import limits
from antiphon_app.server.admission import Admission
from antiphon_app.server.limits import AudioRate
from antiphon_app.server.sockets.protocols import control_of
from antiphon_app.transports.realtime.client_events import Json, SessionFields
from antiphon_app.transports.realtime.outbox import Outbox
from antiphon_app.transports.realtime.protocol import RealtimeProtocol
from antiphon_app.transports.realtime.server_events import EventEncoder, error_event

STOCK_CLIENT = TransportCapabilities(reports_playback=True, carries_events=True)
AFTER_HELLO = replace(STOCK_CLIENT, lead_s=1.0, can_pause=True)

PACKETS_AT_ONCE = 8
LAST_MESSAGES_S = 0.1

NORMAL, POLICY_VIOLATION, INTERNAL_ERROR, SERVICE_RESTART = 1000, 1008, 1011, 1012  # WebSocket close codes


class RealtimeTransport:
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
        await self._socket.accept("realtime" if "realtime" in self._socket.scope["subprotocols"] else None)
        async with asyncio.TaskGroup() as group:
            work = (self._read(protocol), protocol.work_through_queue(), self._outbox.keep_sending())
            tasks = [group.create_task(each) for each in (*work, self._outbox.overflow(), self._gone())]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
        return limits.UNREAD if self._outbox.has_overflowed else None

    async def hang_up(self, reason: Reason | None) -> None:
        if reason is HUNG_UP:
            await self._outbox.close(None, NORMAL, reason.code)
        elif reason:
            if reason.code == "internal_error":
                reason = replace(reason, message=self._encoder.fault(reason.message))
            await self._outbox.close(_error(reason), _close_code(reason), reason.code)

    async def _read(self, protocol: RealtimeProtocol) -> None:
        """Returns when the client hangs up."""
        now = asyncio.get_running_loop().time
        audio_rate, event_rate = AudioRate(now()), limits.event_rate(now())
        counted_s, unyielded, told = 0.0, 0, set[Reason]()
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            message, weight = received.get("text") or received.get("bytes") or "", 0
            if (size := len(message)) > limits.LONGEST_MESSAGE:
                self._warn(limits.TOO_LARGE)
            else:
                weight = await protocol.receive(message)
            del received, message
            for_audio_s = audio_rate.wait_s(now(), protocol.audio_received_s - counted_s, size)
            for_events_s = event_rate.wait_s(now(), weight) if weight else 0
            counted_s, wait_s = protocol.audio_received_s, max(for_audio_s, for_events_s)
            if wait_s and (limit := limits.TOO_FAST if for_audio_s else limits.TOO_MANY) not in told:
                told.add(limit)
                self._warn(limit)
            if wait_s or weight or (unyielded := unyielded + 1) == PACKETS_AT_ONCE:
                unyielded = 0
                await asyncio.sleep(wait_s)  # even of 0, so that a flood takes turns with the other calls

    async def _gone(self) -> None:
        """Returns soon after the client has hung up, even if some of what it sent has not been reached."""
        await control_of(self._socket).closed.wait()
        await asyncio.sleep(LAST_MESSAGES_S)

    def _warn(self, limit: Reason) -> None:
        self._admission.limit_reached(limit)
        self._outbox.add(_error(limit))


def _error(reason: Reason) -> Json:
    kind = "server_error" if reason.is_servers_doing else "invalid_request_error"
    return error_event(kind, reason.code, reason.message)


def _close_code(reason: Reason) -> int:
    if reason is limits.STOPPING:
        return SERVICE_RESTART
    return INTERNAL_ERROR if reason.is_servers_doing else POLICY_VIOLATION
