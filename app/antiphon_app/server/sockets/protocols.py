"""Adds fair reading, round-trip timing and prompt aborts to uvicorn's protocols.

ASGI has no way to do these, so this file, and no other, uses uvicorn's internals. pyproject.toml caps
uvicorn at the tested version, and `check_uvicorn` stops the server if they have changed all the same.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import uvicorn
from starlette.websockets import WebSocket
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from uvicorn.server import ServerState
from websockets.frames import Frame

from antiphon.errors import ConfigError
from antiphon_app.server.limits import LONGEST_MESSAGE, MOST_UNREAD, TokenBucket

PING_EVERY_S = 1.0
PINGS_PER_S = 200  # from a client; each costs a write
READ_SIZE = 4096  # in one turn of the event loop: at worst 700 frames or chunks to parse
MOST_QUEUED = 64  # messages
LARGE = 2**20  # bytes that a socket has sent and its application has not finished with
MOST_LARGE = 8  # sockets at once; any other waits for its turn

_EXTENSION = "antiphon.socket"
_INTERNALS_USED = (
    "close_sent close_timeout conn connection_lost disconnected frames handle_close handle_ping handle_pong "
    "keepalive_timeout last_ping_rtt loop pending_ping_payload queue read_paused receive run_asgi "
    "send_keepalive_ping send_receive_event_to_app shutdown start_keepalive transport"
)


@dataclass
class SocketControl:
    """What the protocol and the application share about one socket, as an ASGI extension."""

    round_trips: deque[float] = field(default_factory=lambda: deque(maxlen=8))
    closed: asyncio.Event = field(default_factory=asyncio.Event)  # even if messages are still unread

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


class _SmallReads(asyncio.BufferedProtocol):
    """asyncio would read 256 KiB at once, which can take a second to parse."""

    _read: memoryview | None = None

    def get_buffer(self, sizehint: int) -> memoryview:
        self._read = self._read or memoryview(bytearray(READ_SIZE))
        return self._read

    def buffer_updated(self, nbytes: int) -> None:
        assert self._read and isinstance(self, asyncio.Protocol)
        self.data_received(bytes(self._read[:nbytes]))


class HttpProtocol(H11Protocol, _SmallReads):
    """On h11, which takes pipelined requests one at a time, and limits a request's head."""


_large_holders: WeakKeyDictionary[object, list["WebSocketProtocol"]] = WeakKeyDictionary()  # by event loop


class WebSocketProtocol(WebSocketsSansIOProtocol, _SmallReads):
    _abort_timer: asyncio.TimerHandle | None = None
    _probe_timer: asyncio.TimerHandle | None = None  # while reading is paused
    _pings: TokenBucket | None = None
    _unfinished = 0  # bytes since the last whole message
    _untaken = 0  # bytes of whole messages, until the application asks for the one after the last

    # The round trip is measured from pings, which even a stock client answers.

    def start_keepalive(self) -> None:
        self.send_keepalive_ping()  # at once, so that the first turn has a figure too

    def handle_pong(self, event: Frame) -> None:
        was_awaited = self.pending_ping_payload == bytes(event.data)
        super().handle_pong(event)
        self._note_control_frame()
        if was_awaited:
            _control_in(self.scope).round_trips.append(self.last_ping_rtt)

    def handle_ping(self) -> None:
        self._pings = self._pings or TokenBucket(PINGS_PER_S, PINGS_PER_S, self.loop.time())
        if (
            self._pings.wait_s(self.loop.time(), 1)
            or self.transport.get_write_buffer_size() > 2 * MOST_UNREAD
        ):
            self.transport.abort()
        else:
            super().handle_ping()
            self._note_control_frame()

    # Flow control. uvicorn's own stops reading after every message, at two system calls each.

    def data_received(self, data: bytes) -> None:
        self._unfinished += len(data)
        super().data_received(data)
        if self._unfinished > 3 * LONGEST_MESSAGE:  # empty fragments, for ever
            self.transport.abort()
        self._regulate()

    def send_receive_event_to_app(self) -> None:
        self.read_paused = True  # so that it does not pause
        self._untaken, self._unfinished = self._untaken + self._unfinished, 0
        super().send_receive_event_to_app()

    async def receive(self) -> Any:
        if self.queue.empty():
            self._untaken = 0
            self._regulate()
        return await self.queue.get()

    def _note_control_frame(self) -> None:
        """They come only between messages, or between the fragments of one."""
        if not self.frames:
            self._unfinished = 0

    def _regulate(self) -> None:
        line = _large_holders.setdefault(self.loop, [])
        is_large = self._unfinished + self._untaken > LARGE and not self.disconnected
        if is_large and self not in line:
            line.append(self)
        elif not is_large and self in line:
            line.remove(self)
            for other in line[:MOST_LARGE]:
                other._regulate()
        # One message more than a large one is let in, since that may be the close.
        is_behind = self.queue.qsize() > MOST_QUEUED or (self._untaken > LARGE and self._unfinished > LARGE)
        self._pause((is_behind or (is_large and self not in line[:MOST_LARGE])) and not self.close_sent)

    def _pause(self, paused: bool) -> None:
        if self.transport.is_closing() or paused == bool(self._probe_timer):
            return
        if self._probe_timer:
            self._probe_timer.cancel()
            self._probe_timer = None
            self.transport.resume_reading()
        else:
            self._probe_timer = self.loop.call_later(PING_EVERY_S, self._probe)
            self.transport.pause_reading()

    def _probe(self) -> None:
        """A socket that is not being read shows that its client has gone only when it is written to."""
        if not (self.transport.is_closing() or self.close_sent):
            self._probe_timer = self.loop.call_later(PING_EVERY_S, self._probe)
            if self.handshake_complete:
                self.conn.send_pong(b"")
                self.transport.write(b"".join(self.conn.data_to_send()))

    # asyncio closes a socket only once all has been sent, so a client that does not read must be aborted.

    async def run_asgi(self) -> None:
        await super().run_asgi()
        if not self.disconnected:
            self._abort_timer = self.loop.call_later(self.close_timeout, self.transport.abort)

    def handle_close(self, event: Frame) -> None:
        super().handle_close(event)
        _control_in(self.scope).closed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._regulate()
        if scope := getattr(self, "scope", None):
            _control_in(scope).closed.set()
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
