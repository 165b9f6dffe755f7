"""Reads a silent call's audio in batches. Waking for each packet costs more than listening to it."""

import asyncio
from collections.abc import Callable

from starlette.websockets import WebSocket
from uvicorn._types import ASGIReceiveEvent

from antiphon_app.server.round_trip import TimedProtocol

_EXTENSION = "antiphon.naps"


class NappingProtocol(TimedProtocol):
    async def receive(self) -> ASGIReceiveEvent:
        nap_s = self.scope.get("extensions", {}).get(_EXTENSION, {}).get("nap_s")
        if self.queue.empty() and callable(nap_s) and (seconds := nap_s()):
            self.unread_until = self.loop.time() + seconds
            self.transport.pause_reading()
            try:
                await asyncio.sleep(seconds)
            finally:
                if not self.transport.is_closing():
                    self.transport.resume_reading()
        return await super().receive()


def allow_naps(socket: WebSocket, nap_s: Callable[[], float]) -> None:
    """Whenever every message has been read, `nap_s` is asked for how long the next ones may wait."""
    socket.scope.setdefault("extensions", {})[_EXTENSION] = {"nap_s": nap_s}
