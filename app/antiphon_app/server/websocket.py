"""Adds round-trip timing, read coalescing and prompt aborts to uvicorn's WebSocket protocol.

ASGI has no way to do these, so this file, and no other, uses uvicorn's internals. pyproject.toml caps
uvicorn at the tested version, and `check_uvicorn` stops the server if they have changed all the same.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import uvicorn
from starlette.websockets import WebSocket
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from uvicorn.server import ServerState
from websockets.frames import Frame

from antiphon.errors import ConfigError

PING_EVERY_S = 1.0
_EXTENSION = "antiphon.socket"
_INTERNALS_USED = (
    "close_timeout connection_lost disconnected handle_pong keepalive_timeout last_ping_rtt loop "
    "pending_ping_payload ping_sent_at queue receive run_asgi send_keepalive_ping shutdown start_keepalive "
    "transport"
)


@dataclass
class SocketControl:
    """What the protocol and the application share about one socket, as an ASGI extension."""

    # Asked whenever every message has been read: for how long may the next ones wait?
    read_delay_s: Callable[[], float] = lambda: 0
    round_trips: deque[float] = field(default_factory=lambda: deque(maxlen=8))

    def round_trip_s(self) -> float | None:
        """The shortest recent ping, since a pong can also be held up by either end's event loop."""
        return min(self.round_trips, default=None)


def control_of(socket: WebSocket) -> SocketControl:
    return _control_in(socket.scope)


def check_uvicorn(config: uvicorn.Config) -> None:
    """Raises if the installed uvicorn lacks anything that `WebSocketProtocol` relies on."""
    stock = WebSocketsSansIOProtocol(config, ServerState(), {})
    if missing := [name for name in _INTERNALS_USED.split() if not hasattr(stock, name)]:
        raise ConfigError(
            f"uvicorn {uvicorn.__version__} lacks {', '.join(missing)}, which the server needs; "
            "in the clone, run `pip install -c constraints.txt .`"
        )


class WebSocketProtocol(WebSocketsSansIOProtocol):
    _unread_until = 0.0
    _abort_timer: asyncio.TimerHandle | None = None

    # The round trip is measured from pings, which even a stock client answers.

    def start_keepalive(self) -> None:
        self.send_keepalive_ping()  # at once, so that the first turn has a figure too

    def handle_pong(self, event: Frame) -> None:
        was_awaited = self.pending_ping_payload == bytes(event.data)
        super().handle_pong(event)
        if was_awaited and self.ping_sent_at > self._unread_until:  # or the pong may have waited for us
            _control_in(self.scope).round_trips.append(self.last_ping_rtt)

    # Read coalescing: in a silent call, waking for each packet costs more than listening to it.

    async def receive(self) -> Any:
        if self.queue.empty() and (seconds := _control_in(self.scope).read_delay_s()):
            self._unread_until = self.loop.time() + seconds
            self.transport.pause_reading()
            try:
                await asyncio.sleep(seconds)
            finally:
                if not self.transport.is_closing():
                    self.transport.resume_reading()
        return await super().receive()

    # asyncio closes a socket only once all has been sent, so a client that does not read must be aborted.

    async def run_asgi(self) -> None:
        await super().run_asgi()
        if not self.disconnected:
            self._abort_timer = self.loop.call_later(self.close_timeout, self.transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._abort_timer:
            self._abort_timer.cancel()

    def keepalive_timeout(self) -> None:
        super().keepalive_timeout()
        self.transport.abort()

    def shutdown(self) -> None:
        super().shutdown()
        self.transport.abort()


def _control_in(scope: Any) -> SocketControl:
    extensions = scope.setdefault("extensions", {})
    if _EXTENSION not in extensions:
        extensions[_EXTENSION] = {"control": SocketControl()}
    control: SocketControl = extensions[_EXTENSION]["control"]
    return control
