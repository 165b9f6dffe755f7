"""The Realtime protocol over one session, with no socket: carries out what a client's messages ask."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import structlog

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE
from antiphon.audio.resample import Resampler
from antiphon.call.options import ReplyOptions
from antiphon.call.session import Session
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.errors import RequestError, describe
from antiphon.ids import new_id
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon.transport.codecs import AudioReader, AudioWriter
from antiphon_app.server.limits import HEAVY_EVENT
from antiphon_app.transports.realtime import client_events as client
from antiphon_app.transports.realtime.client_events import Json
from antiphon_app.transports.realtime.client_items import LONGEST_TEXT, ClientItem, Fields, required
from antiphon_app.transports.realtime.reading import SMALL, packet_in, read_message
from antiphon_app.transports.realtime.request_queue import ClientRequest, RequestQueue, untranscribed
from antiphon_app.transports.realtime.server_events import EventEncoder, error_event
from antiphon_app.transports.realtime.server_items import item_json
from antiphon_app.transports.realtime.session_config import SessionConfig, locked

LONGEST_EVENT_ID = 512
LONGEST_SPOKEN_ITEM_S = 15  # a longer one is a recording, which other calls do not wait for

log = structlog.get_logger()


class RealtimeProtocol:
    def __init__(
        self,
        session: Session,
        settings: Settings,
        preset: client.SessionFields | None,
        encoder: EventEncoder,
        send: Callable[[Json], None],
        asked: client.SessionFields | None = None,
        joins: bool = False,
    ) -> None:
        """`preset` comes from a client secret. It sets up the call, and locks instructions and tools.

        `asked` is a first update. A client that `joins` finds the call as another has set it up.
        """
        self.audio_received_s = 0.0
        self._session = session
        self._settings = settings
        self._encoder = encoder
        self._send = send
        self._microphone = AudioReader("audio/pcm")
        self._queue = RequestQueue(self._carry_out)
        if preset:
            encoder.hide_faults(session.id)
        self._agreed = config = SessionConfig.at_start(settings, session.engines, preset)
        if not joins:
            self._agree(config.updated(asked) if asked else config)
        send(self._session_event("session.created"))

    async def receive(self, message: str | bytes) -> int:
        """Returns what the message weighs against the rate of events."""
        if (packet := packet_in(message)) is not None and not self._queue.waiting:
            await self._hear(packet)
            return 0
        data: Json = {}
        try:
            data = await read_message(message)
            request = ClientRequest(client.read_event(data), data.get("event_id"), len(message))
        except RequestError as error:
            self._refuse(error, data.get("event_id"))
            return 1 + len(message) // SMALL
        weight = _weight_of(request)
        await self._queue.submit(request)
        return weight

    async def _hear(self, audio: bytes) -> None:
        self.audio_received_s += self._microphone.seconds_in(audio)
        for samples in self._microphone.read(audio):
            await self._session.hear(samples)

    async def work_through_queue(self) -> None:
        """Carries out the requests that could not be at once. It runs for as long as the call."""
        await self._queue.run()

    @property
    def _config(self) -> SessionConfig:
        return replace(self._agreed, options=self._session.options)

    async def _carry_out(self, request: ClientRequest) -> None:
        try:
            for param, part in untranscribed(request.event):
                if not request.is_withdrawn:
                    part.transcript = await self._transcribe(part.audio or b"", param)
            if not request.is_withdrawn and (answer := await self._handle(request.event)):
                self._send(answer)
        except RequestError as error:
            self._refuse(error, request.event_id)

    def _refuse(self, error: RequestError, cause: object) -> None:
        event_id = cause[:LONGEST_EVENT_ID] if isinstance(cause, str) else None
        self._send(
            error_event("invalid_request_error", error.code, str(error), param=error.param, event_id=event_id)
        )

    async def _handle(self, event: Fields) -> Json | None:
        session = self._session
        match event:
            case client.AudioAppend():
                await self._hear(event.audio)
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
                updated = self._session_event("session.updated")
                if event.session.antiphon:  # only then, since a stock client may refuse a field that is new
                    updated["session"]["antiphon"] = {"pauses": session.pauses.model_dump(mode="json")}
                return updated
            case client.ItemCreate():
                message = self._read_item(event.item, "item")
                session.add_message(message, event.item.id or new_id("item"), event.previous_item_id)
            case client.ItemDelete():
                session.delete(event.item_id)
                return {"type": "conversation.item.deleted", "item_id": event.item_id}
            case client.ItemRetrieve():
                try:
                    item = session.item(event.item_id)
                except RequestError as error:
                    raise RequestError("item_retrieve_invalid_item_id", str(error), error.param) from None
                found = item_json(event.item_id, item.message, item.spoken, item.status)
                return {"type": "conversation.item.retrieved", "item": found}
            case client.ItemTruncate():
                session.truncate(event.item_id, event.audio_end_ms)
                return {"type": "conversation.item.truncated", **event.model_dump()}
            case client.ResponseCreate():
                session.reply(self._reply_options(event.response) if event.response else None)
            case client.ResponseCancel():
                self._cancel(event.response_id)
            case client.Hello():
                self._encoder.has_extensions = True
            case client.Ping():
                self._send({"type": "antiphon.pong"})
            case client.Playback():
                session.report_playback(event.item_id, event.played_ms, event.underruns)
        return None

    def _cancel(self, response_id: str | None) -> None:
        """A response that still waits in the queue is created and cancelled now, as the client expects."""
        queued = [
            (request, request.event.response or client.OneResponse())
            for request in self._queue.waiting
            if isinstance(request.event, client.ResponseCreate) and not (request.is_withdrawn or response_id)
        ]
        queued = [(request, asked) for request, asked in queued if asked.conversation != "none"]
        if self._session.replying or not queued:
            self._session.cancel(response_id)
        for request, asked in queued:
            request.is_withdrawn = True
            self._session.reply(self._config.for_response(asked))
            self._session.cancel()

    def _agree(self, config: SessionConfig) -> None:
        self._agreed = config
        if config.input_format != self._microphone.format:
            self._microphone = AudioReader(config.input_format)
        if config.output_format != self._encoder.audio.format:
            self._encoder.audio = AudioWriter(config.output_format)
        if config.options != self._session.options:  # or a draft would be thrown away for nothing
            self._session.configure(config.options)

    def _reply_options(self, asked: client.OneResponse) -> ReplyOptions:
        options = self._config.for_response(asked)
        if asked.input is None:
            return options
        context = []
        for at, item in enumerate(asked.input):
            under = f"response.input.{at}"
            if item.type == "item_reference":
                context.append(self._session.item(required(item.id, f"{under}.id"), f"{under}.id").message)
            else:
                context.append(self._read_item(item, under))
        if sum(len(message.text) for message in context) > LONGEST_TEXT:
            raise RequestError(
                "invalid_value", f"An input holds {LONGEST_TEXT} characters.", "response.input"
            )
        return replace(options, context=tuple(context))

    def _read_item(self, item: ClientItem, under: str) -> Message:
        if item.role == "system" and self._config.is_locked:
            raise locked(f"{under}.role")
        return item.as_message(under)

    async def _transcribe(self, data: bytes, param: str) -> str:
        reader, longest_s = AudioReader(self._microphone.format), self._settings.turn.max_length_s
        if not 0 < (seconds := reader.seconds_in(data)) <= longest_s:
            raise RequestError(
                "invalid_value", f"An item's audio lasts up to {longest_s:g} s, and is not empty.", param
            )
        self.audio_received_s += seconds
        narrower, pieces = Resampler(CALL_RATE, LISTEN_RATE), []
        for samples in reader.read(data):
            pieces.append(narrower.push(samples))
            await asyncio.sleep(0)
        audio = np.concatenate([*pieces, narrower.flush()])
        try:
            urgency = Urgency.BACKGROUND if seconds > LONGEST_SPOKEN_ITEM_S else Urgency.NORMAL
            with working_on(Job(lambda: urgency, self._session.id)):
                return (await self._session.engines.asr.transcribe(audio)).text.strip()
        except Exception as error:
            log.warning("an item's audio could not be transcribed", reason=(reason := describe(error)))
            raise RequestError("engine_failed", self._encoder.fault(reason), param) from None

    def _session_event(self, kind: str) -> Json:
        return {"type": kind, "session": self._config.describe(self._session.id)}


def _weight_of(request: ClientRequest) -> int:
    event = request.event
    if isinstance(event, client.AudioAppend):
        return 0
    changes_prompt = isinstance(event, client.SessionUpdate) and (
        event.session.instructions or event.session.tools
    )
    is_heavy = changes_prompt or isinstance(event, client.ResponseCreate | client.AudioCommit)
    return HEAVY_EVENT if is_heavy or any(untranscribed(event)) else 1 + request.size // 4096
