"""Reads one client's messages into the protocol, no faster than the limits allow."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.websockets import WebSocket

from antiphon.tasks import first_of
from antiphon.transport.protocol import Reason
from antiphon_app.server import limits
from antiphon_app.server.admission import Admission
from antiphon_app.transports.realtime.client_events import Json
from antiphon_app.transports.realtime.protocol import RealtimeProtocol
from antiphon_app.transports.realtime.server_events import EventEncoder, error_event

NextMessage = Callable[[], Awaitable[str | bytes | None]]  # gives none once the client has hung up

PACKETS_AT_ONCE = 8


def messages_of(socket: WebSocket) -> NextMessage:
    async def next_message() -> str | bytes | None:
        received = await socket.receive()
        is_open = received["type"] == "websocket.receive"
        return (received.get("text") or received.get("bytes") or "") if is_open else None

    return next_message


def error_for(reason: Reason, encoder: EventEncoder | None = None) -> Json:
    kind = "server_error" if reason.is_servers_doing else "invalid_request_error"
    is_fault = encoder and reason.code == "internal_error"
    return error_event(
        kind, reason.code, encoder.fault(reason.message) if encoder and is_fault else reason.message
    )


async def read_client(
    next_message: NextMessage, protocol: RealtimeProtocol, admission: Admission, send: Callable[[Json], None]
) -> None:
    """Returns when the client hangs up."""

    def warn(limit: Reason) -> None:
        admission.limit_reached(limit)
        send(error_for(limit))

    await first_of(_read(next_message, protocol, warn), protocol.work_through_queue())


async def _read(
    next_message: NextMessage, protocol: RealtimeProtocol, warn: Callable[[Reason], None]
) -> None:
    now = asyncio.get_running_loop().time
    audio_rate, event_rate = limits.AudioRate(now()), limits.event_rate(now())
    counted_s, unyielded, told = 0.0, 0, set[Reason]()
    while (message := await next_message()) is not None:
        weight = 0
        if (size := len(message)) > limits.LONGEST_MESSAGE:
            warn(limits.TOO_LARGE)
        else:
            weight = await protocol.receive(message)
        del message  # it may be large, and the wait long
        for_audio_s = audio_rate.wait_s(now(), protocol.audio_received_s - counted_s, size)
        for_events_s = event_rate.wait_s(now(), weight) if weight else 0
        counted_s, wait_s = protocol.audio_received_s, max(for_audio_s, for_events_s)
        if wait_s and (limit := limits.TOO_FAST if for_audio_s else limits.TOO_MANY) not in told:
            told.add(limit)
            warn(limit)
        if wait_s or weight or (unyielded := unyielded + 1) == PACKETS_AT_ONCE:
            unyielded = 0
            await asyncio.sleep(wait_s)  # even of 0, so that a flood takes turns with the other calls
