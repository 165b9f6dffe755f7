"""The Realtime protocol over one session, with no socket: messages in, events out."""

from collections.abc import AsyncIterator
from dataclasses import replace

import numpy as np

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, silence
from antiphon.audio.resample import resample
from antiphon.call.options import ReplyOptions
from antiphon.call.session import Session
from antiphon.errors import RequestError, describe
from antiphon.ids import new_id
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon.tasks import Signal
from antiphon.transport.codecs import AudioReader, AudioWriter
from antiphon_app.transports.realtime import client_events as client
from antiphon_app.transports.realtime.client_events import Json
from antiphon_app.transports.realtime.client_items import LONGEST_TEXT, ClientItem, Fields, required
from antiphon_app.transports.realtime.server_events import EventEncoder, error_event, extension_event
from antiphon_app.transports.realtime.server_items import item_json
from antiphon_app.transports.realtime.session_config import SessionConfig, locked

LONGEST_EVENT_ID = 512
NAP_S = 0.3  # no longer than a word and the pause after it, so no turn is answered later


class RealtimeProtocol:
    def __init__(self, session: Session, settings: Settings, preset: client.SessionFields | None) -> None:
        """`preset` comes from a client secret. It sets up the call, and locks instructions and tools."""
        self.audio_received_s = 0.0
        self._session = session
        self._settings = settings
        self._encoder = EventEncoder()
        self._microphone = AudioReader("audio/pcm")
        self._is_relaying = self._has_event_in_hand = self._adds_items = False
        self._relayed = Signal()
        self._agree(SessionConfig.at_start(settings, session.engines, preset))

    def opening(self) -> Json:
        return self._session_event("session.created")

    def nap_s(self) -> float:
        """For how long the socket may be left unread. Not at all if it may bring anything but speech."""
        options = self._session.options
        only_speaks = options.auto_reply and not (options.cooperative or self._adds_items)
        return NAP_S if only_speaks and self._session.rest(NAP_S) else 0

    async def events(self) -> AsyncIterator[Json]:
        self._is_relaying = True
        try:
            async for event in self._session:
                self._has_event_in_hand = True
                if self._session.options.cooperative and (extra := extension_event(event)):
                    yield extra
                for encoded in self._encoder.encode(event):
                    yield encoded
                self._has_event_in_hand = False
                self._relayed.notify()
        finally:
            self._is_relaying = False
            self._relayed.notify()

    async def receive(self, message: str | bytes) -> list[Json]:
        """Does what a message asks; returns the events that answer it directly."""
        data: Json = {}
        try:
            data = client.read_json(message)
            answer = await self._handle(client.read_event(data))
        except RequestError as error:
            cause = data.get("event_id")
            event_id = cause[:LONGEST_EVENT_ID] if isinstance(cause, str) else None
            answer = error_event(
                "invalid_request_error", error.code, str(error), param=error.param, event_id=event_id
            )
        if answer is None:
            return []
        await self._relayed.until(self._has_caught_up)  # what earlier requests caused goes out first
        return [answer]

    def _has_caught_up(self) -> bool:
        return not (self._is_relaying and (self._has_event_in_hand or self._session.backlog))

    async def _handle(self, event: Fields) -> Json | None:
        session = self._session
        match event:
            case client.AudioAppend():
                self.audio_received_s += self._microphone.seconds_in(event.audio)
                for samples in self._microphone.read(event.audio):
                    await session.hear(samples)
            case client.AudioCommit():
                session.commit()
            case client.AudioClear():
                session.clear()
                self._microphone = AudioReader(self._microphone.format)
                return {"type": "input_audio_buffer.cleared"}
            case client.OutputClear():  # audio is paced, so the only buffer is the reply in progress
                if reply_id := session.replying:
                    session.cancel()
                return {"type": "output_audio_buffer.cleared", "response_id": reply_id or ""}
            case client.SessionUpdate():
                self._agree(self._config.updated(event.session))
                return self._session_event("session.updated")
            case client.ItemCreate():
                self._adds_items = True
                message = await self._read_item(event.item, "item")
                session.add_message(message, event.item.id or new_id("item"), event.previous_item_id)
            case client.ItemDelete():
                session.delete(event.item_id)
                return {"type": "conversation.item.deleted", "item_id": event.item_id}
            case client.ItemRetrieve():
                item = session.items.get(event.item_id)
                found = item_json(event.item_id, item.message, item.spoken, item.status)
                return {"type": "conversation.item.retrieved", "item": found}
            case client.ItemTruncate():
                session.truncate(event.item_id, event.audio_end_ms)
                return {"type": "conversation.item.truncated", **event.model_dump()}
            case client.ResponseCreate():
                session.reply(await self._reply_options(event.response) if event.response else None)
            case client.ResponseCancel():
                session.cancel(event.response_id)
            case client.Hello():
                self._agree(replace(self._config, options=replace(self._config.options, cooperative=True)))
            case client.Playback():
                session.report_playback(event.item_id, event.played_ms, event.underruns)
        return None

    def _agree(self, config: SessionConfig) -> None:
        self._config = config
        if config.input_format != self._microphone.format:
            self._microphone = AudioReader(config.input_format)
        if config.output_format != self._encoder.audio.format:
            self._encoder.audio = AudioWriter(config.output_format)
        if config.options != self._session.options:  # or a draft would be thrown away for nothing
            self._session.configure(config.options)

    async def _reply_options(self, asked: client.OneResponse) -> ReplyOptions:
        options = self._config.for_response(asked)
        if asked.input is None:
            return options
        context = []
        for at, item in enumerate(asked.input):
            under = f"response.input.{at}"
            if item.type == "item_reference":
                context.append(
                    self._session.items.get(required(item.id, f"{under}.id"), f"{under}.id").message
                )
            else:
                context.append(await self._read_item(item, under))
        if sum(len(message.text) for message in context) > LONGEST_TEXT:
            raise RequestError(
                "invalid_value", f"An input holds {LONGEST_TEXT} characters.", "response.input"
            )
        return replace(options, context=tuple(context))

    async def _read_item(self, item: ClientItem, under: str) -> Message:
        if item.role == "system" and self._config.is_locked:
            raise locked(f"{under}.role")
        for at, part in enumerate(item.content or ()):
            if part.type == "input_audio" and part.transcript is None and part.audio is not None:
                part.transcript = await self._transcribe(part.audio, f"{under}.content.{at}.audio")
        return item.as_message(under)

    async def _transcribe(self, data: bytes, param: str) -> str:
        reader, longest_s = AudioReader(self._microphone.format), self._settings.turn.max_length_s
        if not 0 < (seconds := reader.seconds_in(data)) <= longest_s:
            raise RequestError(
                "invalid_value", f"An item's audio lasts up to {longest_s:g} s, and is not empty.", param
            )
        self.audio_received_s += seconds
        audio = resample(np.concatenate([silence(0), *reader.read(data)]), CALL_RATE, LISTEN_RATE)
        try:
            return (await self._session.engines.asr.transcribe(audio)).text.strip()
        except Exception as error:
            raise RequestError("engine_failed", describe(error), param) from None

    def _session_event(self, kind: str) -> Json:
        return {"type": kind, "session": self._config.describe(self._session.id)}
