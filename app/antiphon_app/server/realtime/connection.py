"""One WebSocket, joined to one session."""

import asyncio
import json
from contextlib import suppress

import structlog
from starlette.websockets import WebSocket, WebSocketDisconnect

from antiphon.call.ids import new_id
from antiphon_app.server.realtime.client_events import Json
from antiphon_app.server.realtime.exchange import Exchange
from antiphon_app.server.round_trip import round_trip_s
from antiphon_app.startup import Assistant

log = structlog.get_logger()


class Connection:
    def __init__(self, socket: WebSocket, assistant: Assistant) -> None:
        self._socket = socket
        self._session = assistant.new_session(lambda: round_trip_s(socket))
        self._exchange = Exchange(self._session, assistant.settings, None)

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(call=self._session.id)
        log.info("call started")
        await self._send(self._exchange.opening())
        try:
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(self._send_events())
                while (message := await self._socket.receive())["type"] == "websocket.receive":
                    for answer in await self._exchange.receive(
                        message.get("text") or message.get("bytes") or ""
                    ):
                        await self._send(answer)
                sending.cancel()
        finally:
            await self._session.close()
            log.info("call ended")

    async def _send_events(self) -> None:
        async for event in self._exchange.events():
            await self._send(event)

    async def _send(self, event: Json) -> None:
        # A closed socket ends the call through `receive`, which sees it too.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.send_text(json.dumps({"event_id": new_id("event"), **event}))
