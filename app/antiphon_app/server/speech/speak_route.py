"""One connection to `/v1/speak`. docs/speech.md describes its messages."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from starlette.websockets import WebSocket, WebSocketDisconnect

from antiphon.errors import RequestError
from antiphon.ids import new_id
from antiphon.tasks import Tasks
from antiphon_app.server.bodies import LONGEST_BODY
from antiphon_app.server.limits import TokenBucket
from antiphon_app.server.refusals import STARTING
from antiphon_app.server.speech.broadcast import Broadcast, error_message
from antiphon_app.server.speech.service import SpeechRequest, SpeechService, parse

IDLE_S = 300  # with no request and no message, a connection is closed
MESSAGES_PER_S, MESSAGE_BURST = 1000, 20_000  # each KiB counts as one more

Id = Annotated[str, Field(min_length=1, max_length=128)]


class Speak(SpeechRequest):
    model_config = ConfigDict(extra="forbid")
    type: Literal["speak"]
    id: Id = Field(default_factory=lambda: new_id("speech"))
    text: str = ""
    more: bool = False


class Text(BaseModel, extra="forbid"):
    type: Literal["text"]
    id: Id
    text: str = ""
    more: bool = False


class Cancel(BaseModel, extra="forbid"):
    type: Literal["cancel"]
    id: Id


class Addressed(BaseModel):
    """Enough of a bad message to say which request its error is about."""

    id: Id | None = None


_ADDRESS = TypeAdapter(Addressed)
_MESSAGE: TypeAdapter[Speak | Text | Cancel] = TypeAdapter(
    Annotated[Speak | Text | Cancel, Field(discriminator="type")]
)


class SpeakConnection:
    def __init__(
        self, socket: WebSocket, service: Callable[[], SpeechService | None], running: dict[str, Broadcast]
    ) -> None:
        """`running` is shared by every connection."""
        self._socket = socket
        self._service = service
        self._running = running
        self._joined: dict[str, tuple[Broadcast, asyncio.Task[None]]] = {}
        self._tasks = Tasks()

    async def run(self) -> None:
        await self._socket.accept()
        now = asyncio.get_running_loop().time
        rate = TokenBucket(MESSAGES_PER_S, MESSAGE_BURST, now())
        try:
            while (data := await self._receive()) is not None:
                request_id = None
                try:
                    request_id = parse(_ADDRESS, data).id
                    # Answering before reading on means that a client which does not read cannot pile up work.
                    await self._handle(parse(_MESSAGE, data))
                except RequestError as error:
                    await self._send(error_message(request_id, error))
                # Even a wait of 0 makes a flood take turns with the calls.
                await asyncio.sleep(rate.wait_s(now(), 1 + min(len(data), LONGEST_BODY) // 1024))
        finally:
            for request_id in list(self._joined):
                self._leave(request_id)
            await self._tasks.close()

    async def _receive(self) -> str | bytes | None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_S):
                    message = await self._socket.receive()
                is_open = message["type"] == "websocket.receive"
                return (message.get("text") or message.get("bytes") or "") if is_open else None
            if not self._joined:
                await self._socket.close(reason="idle")
                return None

    async def _handle(self, message: Speak | Text | Cancel) -> None:
        if isinstance(message, Speak):
            await self._speak(message)
        elif message.id not in self._joined:
            raise RequestError("unknown_id", "This connection has no running request with that id.", "id")
        elif isinstance(message, Text):
            self._joined[message.id][0].text_stream.write(message.text, message.more)
        else:
            self._joined[message.id][1].cancel()
            await self._send(self._leave(message.id).done("cancelled"))

    async def _speak(self, order: Speak) -> None:
        mine = self._joined.get(order.id)
        running = mine[0] if mine else self._running.get(order.id)
        if running and running.order != order:
            raise RequestError("id_in_use", "A different request has that id. Use a new one.", "id")
        broadcast = running or self._start(order)
        started = broadcast.started(joined=running is not None)
        if not mine:
            # It cannot send before this task does, which it does without waiting for anything else.
            self._joined[order.id] = broadcast, self._tasks.spawn(self._relay(broadcast, broadcast.join()))
        await self._send(started)

    def _start(self, order: Speak) -> Broadcast:
        if (service := self._service()) is None:
            raise RequestError(STARTING.reason, STARTING.message)
        tts_stream = service.admit(order, order.text, order.more)

        def ended() -> None:
            service.release(tts_stream)
            del self._running[order.id]

        self._running[order.id] = Broadcast(order.id, order, tts_stream, ended)
        return self._running[order.id]

    async def _relay(self, broadcast: Broadcast, position: int) -> None:
        status = None
        try:
            async with aclosing(broadcast.listen(position)) as messages:
                async for message in messages:
                    await self._send(message)
        except RequestError as error:
            status = "failed"
            await self._send(error_message(broadcast.id, error))
        await self._send(self._leave(broadcast.id).done(status))

    def _leave(self, request_id: str) -> Broadcast:
        broadcast, _ = self._joined.pop(request_id)
        broadcast.leave()
        return broadcast

    async def _send(self, message: str) -> None:
        # A closed socket ends the connection through `receive`, which sees it too.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.send_text(message)
