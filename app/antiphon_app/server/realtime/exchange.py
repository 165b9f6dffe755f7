"""The Realtime protocol over one session, with no socket: messages in, events out."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace

from pydantic import BaseModel

from antiphon.audio.pcm import CALL_RATE, from_pcm16
from antiphon.call.ids import new_id
from antiphon.errors import RequestError
from antiphon.messages import Message
from antiphon.session import Session
from antiphon.settings import Settings
from antiphon_app.server.realtime import client_events as client
from antiphon_app.server.realtime.client_events import Json
from antiphon_app.server.realtime.server_events import Encoder, error_event, extension_event, response_id
from antiphon_app.server.realtime.session_fields import describe_session, updated


class Exchange:
    def __init__(self, session: Session, settings: Settings, preset: client.SessionFields | None) -> None:
        """`preset` comes from a client secret. The call starts with it."""
        self._session = session
        self._settings = settings
        self._encoder = Encoder()
        self._half_sample = b""
        self.audio_received_s = 0.0
        if preset:
            session.configure(updated(session.options, preset, settings.turn))

    def opening(self) -> Json:
        return self._session_event("session.created")

    async def events(self) -> AsyncIterator[Json]:
        async for event in self._session:
            if self._session.options.cooperative and (extra := extension_event(event)):
                yield extra
            for encoded in self._encoder.encode(event):
                yield encoded

    async def receive(self, message: str | bytes) -> list[Json]:
        """Does what a message asks; returns the events that answer it directly."""
        data: Json = {}
        try:
            data = client.read_json(message)
            answer = await self._handle(client.read_event(data))
        except RequestError as error:
            cause = data.get("event_id")
            details = {"param": error.param, "event_id": cause if isinstance(cause, str) else None}
            answer = error_event("invalid_request_error", error.code, str(error), **details)
        if answer is None:
            return []
        await asyncio.sleep(0)  # what earlier requests caused goes out first
        return [answer]

    async def _handle(self, event: BaseModel) -> Json | None:
        session = self._session
        match event:
            case client.AudioAppend():
                data = self._half_sample + event.audio
                whole = len(data) // 2 * 2
                self._half_sample = data[whole:]
                self.audio_received_s += whole / 2 / CALL_RATE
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
