"""One WebSocket, joined to one session."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace

import structlog
from pydantic import BaseModel
from starlette.websockets import WebSocket, WebSocketDisconnect

from antiphon.audio.pcm import from_pcm16
from antiphon.call.ids import new_id
from antiphon.errors import RequestError
from antiphon.messages import Message
from antiphon_app.server.realtime import client_events as client
from antiphon_app.server.realtime.client_events import Json
from antiphon_app.server.realtime.server_events import Encoder, error_event, extension_event, response_id
from antiphon_app.server.realtime.session_fields import describe_session, updated
from antiphon_app.server.round_trip import round_trip_s
from antiphon_app.startup import Assistant

log = structlog.get_logger()


class Connection:
    def __init__(self, socket: WebSocket, assistant: Assistant) -> None:
        self._socket = socket
        self._settings = assistant.settings
        self._session = assistant.new_session(lambda: round_trip_s(socket))
        self._encoder = Encoder()
        self._half_sample = b""

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(call=self._session.id)
        log.info("call started")
        await self._send(self._session_event("session.created"))
        try:
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(self._send_events())
                while (message := await self._socket.receive())["type"] == "websocket.receive":
                    await self._receive(message.get("text") or message.get("bytes") or "")
                sending.cancel()
        finally:
            await self._session.close()
            log.info("call ended")

    async def _send_events(self) -> None:
        async for event in self._session:
            if self._session.options.cooperative and (extra := extension_event(event)):
                await self._send(extra)
            for encoded in self._encoder.encode(event):
                await self._send(encoded)

    async def _send(self, event: Json) -> None:
        # A closed socket ends the call through `receive`, which sees it too.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.send_text(json.dumps({"event_id": new_id("event"), **event}))

    async def _receive(self, message: str | bytes) -> None:
        data: Json = {}
        try:
            data = client.read_json(message)
            answer = await self._handle(client.read_event(data))
        except RequestError as error:
            cause = data.get("event_id")
            details = {"param": error.param, "event_id": cause if isinstance(cause, str) else None}
            answer = error_event("invalid_request_error", error.code, str(error), **details)
        if answer:
            await asyncio.sleep(0)  # what earlier requests caused goes out first
            await self._send(answer)

    async def _handle(self, event: BaseModel) -> Json | None:
        """Does what the event asks; returns the acknowledgement, if the protocol has one."""
        session = self._session
        match event:
            case client.AudioAppend():
                data = self._half_sample + event.audio
                whole = len(data) // 2 * 2
                self._half_sample = data[whole:]
                await session.hear(from_pcm16(data[:whole]))
            case client.AudioCommit():
                session.commit()
            case client.AudioClear():
                session.clear()
                self._half_sample = b""
                return {"type": "input_audio_buffer.cleared"}
            case client.SessionUpdate():
                session.configure(updated(session.options, event.session, self._settings.turn))
                return self._session_event("session.updated")
            case client.ItemCreate(item=item):
                if event.previous_item_id not in (None, session.last_item):
                    raise RequestError("invalid_value", "Items can only be appended.", "previous_item_id")
                text = "\n".join(part.text for part in item.content)
                session.add_message(Message(item.role, text), item.id or new_id("item"))
            case client.ItemTruncate():
                session.truncate(event.item_id, event.audio_end_ms)
                return {"type": "conversation.item.truncated", **event.model_dump()}
            case client.ResponseCreate():
                session.reply(event.response.instructions if event.response else None)
            case client.ResponseCancel():
                if event.response_id and event.response_id != response_id(session.replying or ""):
                    raise RequestError("response_cancel_not_active", "That response is over.", "response_id")
                session.cancel()
            case client.Hello():
                session.configure(replace(session.options, cooperative=True))
            case client.Playback():
                session.report_playback(event.item_id, event.played_ms, event.underruns)
        return None

    def _session_event(self, kind: str) -> Json:
        return {"type": kind, "session": describe_session(self._session, self._settings)}
