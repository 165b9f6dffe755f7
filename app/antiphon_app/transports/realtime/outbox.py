"""Events on their way to one client. Adding never waits, so a slow reader holds up nothing else."""

import asyncio
import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from antiphon.ids import event_id
from antiphon.tasks import Signal
from antiphon_app.server.limits import MOST_UNREAD

FAREWELL_S = 10


class Outbox:
    def __init__(self, socket: WebSocket, encode: Callable[[dict[str, Any]], str] | None = None) -> None:
        self._encode = encode or encode_event
        self._socket = socket
        self._texts: deque[str] = deque()
        self._size = 0
        self._added = Signal()
        self._overflowed = asyncio.Event()

    @property
    def has_overflowed(self) -> bool:
        return self._overflowed.is_set()

    def add(self, event: dict[str, Any]) -> None:
        if self._size > MOST_UNREAD:
            self._overflowed.set()
        if not self.has_overflowed:
            self._texts.append(text := self._encode(event))
            self._size += len(text)
        self._added.notify()

    async def overflow(self) -> None:
        """Returns once the client has left too much unread."""
        await self._overflowed.wait()

    async def keep_sending(self) -> None:
        """Returns if the socket turns out to be closed."""
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                await self._added.until(lambda: bool(self._texts))
                await self._send_all()

    async def close(self, last_event: dict[str, Any] | None, code: int, reason: str) -> None:
        """Takes over from `keep_sending`."""
        if self.has_overflowed:
            self._texts.clear()
        if last_event:
            self._texts.append(self._encode(last_event))
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
            async with asyncio.timeout(FAREWELL_S):
                await self._send_all()
                await self._socket.close(code, reason)

    async def _send_all(self) -> None:
        while self._texts:
            await self._socket.send_text(self._texts[0])
            self._size -= len(self._texts.popleft())


def encode_event(event: dict[str, Any]) -> str:
    event = {"event_id": event_id(), **event}
    if event["type"] == "response.output_audio.delta":  # nearly all are; msgspec would refuse half an emoji
        return msgspec.json.encode(event).decode()
    return json.dumps(event)
