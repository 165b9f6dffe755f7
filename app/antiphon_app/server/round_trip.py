"""Measures the round trip to every client from WebSocket pings, which even a stock client answers."""

from collections import deque

from starlette.websockets import WebSocket
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

PING_EVERY_S = 1.0
_EXTENSION = "antiphon.round_trips"


class TimedProtocol(WebSocketsSansIOProtocol):
    """ASGI hides pings from the application, so their timings are passed to it as an extension."""

    unread_until = 0.0  # the pong to an earlier ping may have waited for us

    def start_keepalive(self) -> None:
        self.send_keepalive_ping()  # at once, so that the first turn has a figure too

    def handle_pong(self, event: Frame) -> None:
        was_awaited = self.pending_ping_payload == bytes(event.data)
        super().handle_pong(event)
        if was_awaited and self.ping_sent_at > self.unread_until:
            extension = self.scope.setdefault("extensions", {}).setdefault(
                _EXTENSION, {"recent": deque(maxlen=8)}
            )
            extension["recent"].append(self.last_ping_rtt)  # type: ignore[attr-defined]


def round_trip_s(socket: WebSocket) -> float | None:
    """The least of the recent ones, since a pong can also be held up by either end's event loop."""
    recent: list[float] = socket.scope.get("extensions", {}).get(_EXTENSION, {}).get("recent", [])
    return min(recent, default=None)
