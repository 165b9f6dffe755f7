"""The caller as a stock Realtime client. With no `antiphon.*` event, every server is measured alike."""

import asyncio
import base64
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import SecretStr
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed
from yarl import URL

from antiphon.audio.pcm import CALL_RATE, Samples, from_pcm16, to_pcm16
from antiphon.engines.protocols import ToolSpec
from antiphon.messages import ToolCall
from antiphon_app.simulate.caller import Caller
from antiphon_app.simulate.loudspeaker import Loudspeaker
from antiphon_app.simulate.microphone import Lag, Microphone
from antiphon_app.terminal.dialling import dial


@dataclass(frozen=True)
class Target:
    url: URL
    key: SecretStr | None
    eagerness: str | None = None  # to ask for, in the protocol's words; none leaves the server's own


class _Event(msgspec.Struct):
    type: str
    item_id: str | None = None
    delta: Any = None
    transcript: str | None = None
    session: dict[str, Any] | None = None
    response: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(_Event).decode


class RealtimeCaller(Caller):
    HUNG_UP = "the server hung up"

    def __init__(self, socket: ClientConnection, lag: Lag) -> None:
        super().__init__(Microphone(lag=lag), Loudspeaker())
        self.id: str | None = None
        self.is_responding = False
        self.transcripts: list[str] = []  # what the server says that the caller said
        self.captions: defaultdict[str, str] = defaultdict(str)  # and what it said itself, by reply
        self.errors: list[str] = []
        self.tool_calls: list[ToolCall] = []
        self.responded_at = 0.0  # when the last response ended
        self._results: Mapping[str, str] = {}
        self._socket = socket

    @asynccontextmanager
    async def running(self, eagerness: str | None = None) -> AsyncIterator[None]:
        await self._send("session.update", session=_session(eagerness))
        tasks = [asyncio.create_task(self._speak()), asyncio.create_task(self._listen())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            for task in tasks:
                with suppress(asyncio.CancelledError):
                    await task

    async def offer_tools(self, tools: Sequence[ToolSpec], results: Mapping[str, str]) -> None:
        """Each call of one is answered with its result."""
        self._results = results
        if tools:
            offered = [{"type": "function", **vars(tool)} for tool in tools]
            await self._send("session.update", session={"type": "realtime", "tools": offered})

    async def type(self, text: str) -> None:
        await self.stop_reply()
        await self._add(
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        )

    async def _add(self, *items: object) -> None:
        for item in items:
            await self._send("conversation.item.create", item=item)
        await self._send("response.create")

    async def _answer_tools(self, response: dict[str, Any]) -> None:
        asked = [item for item in response.get("output") or () if item.get("type") == "function_call"]
        calls = [
            ToolCall(str(item.get("call_id")), str(item.get("name")), str(item.get("arguments")))
            for item in asked
        ]
        self.tool_calls += calls
        if calls:
            kind = {"type": "function_call_output"}
            await self._add(
                *(kind | {"call_id": call.id, "output": self._results.get(call.name, "")} for call in calls)
            )

    async def stop_reply(self) -> None:
        """As a stop button would."""
        if self.is_responding:
            await self._send("response.cancel")
            await self.until(lambda: not self.is_responding, self.now() + 2)
        await self._flush()

    async def _speak(self) -> None:
        with suppress(ConnectionClosed):
            await self.microphone.run(lambda frame: self._socket.send(_append_event(frame), text=True))

    async def _listen(self) -> None:
        try:
            while True:
                await self._receive(_decode(await self._socket.recv(decode=False)))
        except ConnectionClosed:
            self.errors.append(self.HUNG_UP)
        except (ValueError, TypeError, AttributeError):
            self.errors.append("the server sent something that is not a Realtime event")
        self.is_open = False

    async def _receive(self, event: _Event) -> None:
        match event.type:
            case "response.output_audio.delta":
                self.loudspeaker.play(event.item_id or "", decode_audio(event.delta), self.now())
            case "input_audio_buffer.speech_started":
                await self._flush()
            case "conversation.item.input_audio_transcription.completed":
                self.transcripts.append(event.transcript or "")
            case "response.output_audio_transcript.delta":
                self.captions[event.item_id or ""] += event.delta
            case "response.created":
                self.is_responding = True
            case "response.done":
                self.is_responding, self.responded_at = False, self.now()
                self._note_ending(event.response or {})
                await self._answer_tools(event.response or {})
            case "session.created":
                self.id = (event.session or {}).get("id")
            case "error" if (error := event.error or {}).get("code") != "response_cancel_not_active":
                self.errors.append(str(error.get("message")))

    def _note_ending(self, response: dict[str, Any]) -> None:
        if response.get("status") == "failed":
            error = (response.get("status_details") or {}).get("error") or {}
            self.errors.append(str(error.get("message", "a response failed")))
        if response.get("status") == "cancelled":
            items = {item.get("id") for item in response.get("output") or ()}
            for reply in self.loudspeaker.replies:
                reply.was_stopped |= not items or reply.id in items

    async def _flush(self) -> None:
        for reply in self.loudspeaker.flush(self.now()):
            heard = {"item_id": reply.id, "content_index": 0, "audio_end_ms": int(1000 * reply.played_s)}
            await self._send("conversation.item.truncate", **heard)

    async def _send(self, kind: str, **fields: object) -> None:
        with suppress(ConnectionClosed):  # which listening notices too
            await self._socket.send(json.dumps({"type": kind, **fields}))


@asynccontextmanager
async def place_call(target: Target, lag: Lag) -> AsyncIterator[RealtimeCaller]:
    socket = await dial(target.url, target.key)
    try:
        call = RealtimeCaller(socket, lag)
        async with call.running(target.eagerness):
            yield call
    finally:
        await socket.close()


def decode_audio(delta: str) -> Samples:
    pcm = base64.b64decode(delta)
    return from_pcm16(pcm[: len(pcm) // 2 * 2])


def _append_event(frame: Samples) -> bytes:
    return b'{"type":"input_audio_buffer.append","audio":"%s"}' % base64.b64encode(to_pcm16(frame))


def _session(eagerness: str | None) -> dict[str, object]:
    pcm = {"format": {"type": "audio/pcm", "rate": CALL_RATE}}
    heard: dict[str, object] = {**pcm, "transcription": {"model": "whisper-1"}}  # or OpenAI sends none
    if eagerness:
        heard["turn_detection"] = {"type": "semantic_vad", "eagerness": eagerness}
    return {"type": "realtime", "audio": {"input": heard, "output": pcm}}
