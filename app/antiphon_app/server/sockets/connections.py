"""Accepts connections, and closes those whose clients keep the server waiting."""

import asyncio
import errno
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from antiphon.tasks import Tasks
from antiphon_app.server.sockets.listening import descriptor_limit
from antiphon_app.server.sockets.ticks import read_in_ticks

HEAD_WITHIN_S = 10.0
BODY_WITHIN_S = 10.0  # and a second more for every SLOWEST_BODY bytes that have come
SLOWEST_BODY = 4096
READ_WITHIN_S = 130.0  # for a client to read on in an answer; longer than any route's own limit
MOST_WAITING = 1024
SWEEP_EVERY_S = 0.5
WARN_EVERY_S = 600

log = structlog.get_logger()


@dataclass(eq=False)
class Connection:
    socket: socket.socket
    is_from_a_worker: bool = False


def connection_of(scope: Scope) -> Connection | None:
    connection: Connection | None = scope.get("state", {}).get("connection")
    return connection


class Connections:
    def __init__(self) -> None:
        self._waiting: dict[Connection, float] = {}  # for its client, with a deadline; the oldest first
        self._most_waiting = min(descriptor_limit() // 4, MOST_WAITING)
        self._warned_at = -float("inf")
        self._tasks = Tasks()
        self._make_protocol: Callable[[Connection], asyncio.Protocol] | None = None
        self._tls: ssl.SSLContext | None = None

    def start(
        self, make_protocol: Callable[[Connection], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        self._make_protocol, self._tls = make_protocol, tls
        self._sweep()

    def accept_from(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        self._tasks.spawn(self._accept(listener))

    def adopt(self, accepted: socket.socket) -> None:
        connection = Connection(accepted, accepted.family not in (socket.AF_INET, socket.AF_INET6))
        read_in_ticks(accepted)
        self._wait_for(connection, HEAD_WITHIN_S)
        self._tasks.spawn(self._open(connection))
        if len(self._waiting) > self._most_waiting:
            self._make_room()

    async def close(self) -> None:
        await self._tasks.close()

    def watching(self, app: ASGIApp) -> ASGIApp:
        """`app`, telling this when a request waits for its client."""

        async def run(scope: Scope, receive: Receive, send: Send) -> None:
            connection = connection_of(scope)
            assert connection
            self._waiting.pop(connection, None)
            if scope["type"] == "websocket":
                await app(scope, receive, send)
                return
            with suppress(ClientDisconnect):
                await app(scope, self._timed_receive(connection, receive), self._timed_send(connection, send))

        return run

    def _timed_receive(self, connection: Connection, receive: Receive) -> Receive:
        left_s, is_whole = BODY_WITHIN_S, False

        async def timed() -> Message:
            nonlocal left_s, is_whole
            if is_whole:
                return await receive()
            due = self._wait_for(connection, left_s)
            try:
                message = await receive()
            finally:
                self._waiting.pop(connection, None)
            left_s = due - time.monotonic() + len(message.get("body", b"")) / SLOWEST_BODY
            left_s, is_whole = min(left_s, READ_WITHIN_S), not message.get("more_body")
            return message

        return timed

    def _timed_send(self, connection: Connection, send: Send) -> Send:
        async def timed(message: Message) -> None:
            self._wait_for(connection, READ_WITHIN_S)
            await send(message)
            if message["type"] == "http.response.start" or message.get("more_body"):
                self._waiting.pop(connection, None)
            else:
                self._wait_for(connection, HEAD_WITHIN_S)

        return timed

    async def _accept(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                self.adopt((await loop.sock_accept(listener))[0])
                await asyncio.sleep(0)
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self._warn("the server is out of file descriptors; raise the limit, as with `ulimit -n`")
                    self._make_room()
                await asyncio.sleep(0.05)

    async def _open(self, connection: Connection) -> None:
        make = self._make_protocol
        assert make
        tls = None if connection.is_from_a_worker else self._tls
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: make(connection), connection.socket, ssl=tls
            )
        except OSError:  # it hung up, or did not speak TLS
            connection.socket.close()

    def _wait_for(self, connection: Connection, seconds: float) -> float:
        self._waiting.pop(connection, None)
        self._waiting[connection] = due = time.monotonic() + seconds
        return due

    def _make_room(self) -> None:
        if (oldest := next(iter(self._waiting), None)) and self._drop(oldest):
            self._warn("too many connections have not finished a request, so the oldest are being closed")

    def _sweep(self) -> None:
        now = time.monotonic()
        for connection, due in list(self._waiting.items()):
            if due < now or connection.socket.fileno() < 0:
                self._drop(connection)
        self._tasks.call_later(SWEEP_EVERY_S, self._sweep)

    def _drop(self, connection: Connection) -> bool:
        """Returns whether it was still open. Its transport sees the end, and closes it."""
        del self._waiting[connection]
        with suppress(OSError):
            connection.socket.shutdown(socket.SHUT_RDWR)
            return True
        return False

    def _warn(self, message: str) -> None:
        if time.monotonic() > self._warned_at + WARN_EVERY_S:
            self._warned_at = time.monotonic()
            log.warning(message)
