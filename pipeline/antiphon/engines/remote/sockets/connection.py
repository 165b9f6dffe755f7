"""One WebSocket to an engine. It is read at all times, so that pings are answered and a close is noticed."""

import asyncio
import json
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeVar

import aiohttp
import msgspec

from antiphon.engines.remote.http import RefusalError, Route

T = TypeVar("T")

MOST_UNREAD = 64  # messages
KEEP_ALIVE_EVERY_S = 4
CLOSE_WITHIN_S = 0.5
STATUS_OF_CLOSE = {1003: 400, 1007: 400, 1008: 400, 1013: 429}  # so that a close is retried as its like is


class Connection:
    def __init__(
        self, route: Route, socket: aiohttp.ClientWebSocketResponse, keep_alive: Mapping[str, str] | None
    ) -> None:
        self.route = route
        self.closed = asyncio.Event()
        self.is_reusable = True  # an engine clears this if the server may be left in mid-request
        self.audio_s = 0.0  # sent so far, for an engine whose results are timed from the connection's start
        self._socket = socket
        self._messages: asyncio.Queue[str | None] = asyncio.Queue(MOST_UNREAD)
        self._ending: tuple[int | None, str] = None, ""
        self._tasks = [asyncio.create_task(self._read())]
        if keep_alive:
            self._tasks.append(asyncio.create_task(self._keep_alive(keep_alive)))

    async def send(self, message: Mapping[str, object] | bytes) -> None:
        """A failure is left for `receive` to report, with the server's reason."""
        with suppress(aiohttp.ClientError, ConnectionError):
            await (
                self._socket.send_bytes(message)
                if isinstance(message, bytes)
                else self._socket.send_str(json.dumps(message))
            )

    async def receive(self, kind: type[T], private: Iterable[str] = ()) -> T:
        """The next message. `private` is text that no error may quote."""
        text = None if self.closed.is_set() and self._messages.empty() else await self._messages.get()
        if text is None:
            code, reason = self._ending
            raise self.route.refusal(reason, private, "closed the connection", STATUS_OF_CLOSE.get(code or 0))
        try:
            return msgspec.json.decode(text, type=kind)
        except (ValueError, RecursionError):
            problem = (
                f"sent a message that is not in this engine's protocol; check {self.route.stage}.base_url"
            )
            raise self.route.failure(problem) from None

    def reported(
        self, message: object, status: int | None = None, private: Iterable[str] = ()
    ) -> RefusalError:
        """The error for one that came as a message. `status` is the HTTP status that means the same."""
        return self.route.refusal(json.dumps({"error": message}), private, status=status)

    def wake(self) -> None:
        """Has `receive` give an empty message."""
        with suppress(asyncio.QueueFull):
            self._messages.put_nowait("{}")

    @contextmanager
    def sending(self, work: Coroutine[object, object, None]) -> Iterator[None]:
        """Runs `work` while the caller receives."""
        task = asyncio.create_task(work)
        try:
            yield
        finally:
            task.cancel()

    async def close(self) -> None:
        self.closed.set()
        for task in self._tasks:
            task.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._socket.close(), CLOSE_WITHIN_S)

    async def _read(self) -> None:
        while (message := await self._socket.receive()).type in (
            aiohttp.WSMsgType.TEXT,
            aiohttp.WSMsgType.BINARY,
        ):
            await self._messages.put(message.data)
        if message.type is aiohttp.WSMsgType.CLOSE:
            self._ending = message.data, message.extra or ""
        self.closed.set()
        await self._messages.put(None)

    async def _keep_alive(self, message: Mapping[str, str]) -> None:
        while not self.closed.is_set():
            await asyncio.sleep(KEEP_ALIVE_EVERY_S)
            await self.send(message)
