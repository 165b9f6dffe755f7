"""A Realtime call over a socket in memory, for virtual time, and the rules that its events must keep."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import numpy as np
import pytest
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from antiphon.audio.pcm import CALL_RATE, silence, to_pcm16
from antiphon.call.session import Session
from antiphon.events import TurnTraced
from antiphon_app.server.admission import Admission
from antiphon_app.server.call_runner import run_call
from antiphon_app.simulate.microphone import Microphone
from antiphon_app.transports.realtime.session_config import read_session
from antiphon_app.transports.realtime.transport import RealtimeTransport
from tests.support.caller import scripted_engines, settings_with
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts

SERVER_EVENT = TypeAdapter(RealtimeServerEvent)


def message(text, role="user", **fields):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}], **fields}


def check_order(events):
    """Whatever the client does, responses, items and parts open and close in the protocol's order."""
    responses, parts = {}, {}
    for event in events:
        kind = event["type"]
        if not kind.startswith("antiphon."):
            SERVER_EVENT.validate_python({"event_id": "e", **event}, strict=True)
        if kind == "response.created":
            responses[event["response"]["id"]] = []
        elif kind == "response.done":
            output = responses.pop(event["response"]["id"])
            assert event["response"]["output"] == output and all(i["status"] != "in_progress" for i in output)
        elif kind.startswith("response."):
            output, at = responses[event["response_id"]], event["output_index"]
            if kind == "response.output_item.added":
                assert at == len(output)
                output.append(event["item"])
                continue
            item_id = event.get("item_id") or event["item"]["id"]
            assert (output[at]["id"], output[at]["status"]) == (item_id, "in_progress")
            if kind == "response.output_item.done":
                assert item_id not in parts
                output[at] = event["item"]
            elif kind == "response.content_part.added":
                assert event["part"]["type"] == "text" or "audio" not in parts.values(), "one voice at a time"
                parts[item_id] = event["part"]["type"]
            elif kind == "response.content_part.done":
                del parts[item_id]
            elif kind.startswith(("response.output_audio", "response.output_text")):
                assert parts[item_id] in kind
    return responses


class MemorySocket:
    """As much of a WebSocket as the transport uses."""

    def __init__(self):
        self.scope = {"subprotocols": []}
        self.sent = []
        self.incoming = asyncio.Queue()
        self.is_read = asyncio.Event()  # the server has asked for a message that has not come yet
        self.close_code = None

    async def accept(self, subprotocol):
        pass

    async def receive(self):
        if self.incoming.empty():
            self.is_read.set()
        text = await self.incoming.get()
        return (
            {"type": "websocket.disconnect"} if text is None else {"type": "websocket.receive", "text": text}
        )

    async def send_text(self, text):
        self.sent.append(json.loads(text, parse_constant=pytest.fail))

    async def close(self, code, reason):
        self.close_code = code


class WireClient:
    def __init__(self, session, socket, settings, asr, llm):
        self.session, self.socket, self.settings, self.asr, self.llm = session, socket, settings, asr, llm
        self.events = socket.sent
        self._read = 0
        self._told = []
        session.watchers.append(self._told.append)

    @property
    def traces(self):
        return [event.record for event in self._told if isinstance(event, TurnTraced)]

    @property
    def types(self):
        return [event["type"] for event in self.events]

    def seen(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def responses(self):
        return [event["response"] for event in self.seen("response.done")]

    async def send(self, kind, **fields):
        return await self.send_raw(json.dumps({"type": kind, **fields}))

    async def send_raw(self, text):
        """Returns the direct answer, if there is one."""
        before = len(self.events)
        self.socket.is_read.clear()
        self.socket.incoming.put_nowait(text)
        await self.socket.is_read.wait()
        return next((event for event in self.events[before:] if _is_direct_answer(event)), None)

    async def refused(self, kind, **fields):
        """The parameter that the error names."""
        error = (await self.send(kind, event_id="mine", **fields))["error"]
        assert error["event_id"] == "mine"
        return error["param"]

    async def update(self, **fields):
        return (await self.send("session.update", session={"type": "realtime", **fields}))["session"]

    async def add(self, item, **fields):
        assert await self.send("conversation.item.create", item=item, **fields) is None

    async def ask(self, text=None, **response):
        if text:
            await self.add(message(text))
        assert await self.send("response.create", response=response) is None

    async def say(self, text, then_silence=1.5, encode=to_pcm16):
        voice = self.asr.voice(text, 0.25 * len(text.split())) if text else silence(0)
        audio = np.concatenate([voice, silence(round(then_silence * CALL_RATE))])
        microphone = Microphone(hiss=False)
        microphone.say(audio)

        async def append(frame):
            await self.send("input_audio_buffer.append", audio=base64.b64encode(encode(frame)).decode())

        await microphone.run(append, len(audio))

    async def until(self, kind):
        """The next event of that kind after the last one that this returned."""
        async with asyncio.timeout(60):
            while kind not in self.types[self._read :]:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        self._read = self.types.index(kind, self._read) + 1
        return self.events[self._read - 1]

    async def done(self):
        return (await self.until("response.done"))["response"]


def _is_direct_answer(event):
    if event["type"] == "error":
        return event["error"]["type"] == "invalid_request_error"
    return event["type"].endswith(("updated", "cleared", "deleted", "retrieved", "truncated"))


@asynccontextmanager
async def wire_call(*overrides, asr=None, llm=None, tts=None, preset=None, program=None, **options):
    settings = settings_with(*overrides)
    asr, llm, socket = asr or FakeAsr(), llm or FakeLlm(), MemorySocket()
    async with scripted_engines(settings, asr, llm, tts or FakeTts(), **options) as engines:
        fields = None if preset is None else read_session(preset, settings, engines)
        transport = RealtimeTransport(socket, Admission(settings), fields)
        session = Session(engines, settings, transport)
        if program:
            program.attach(session, settings.call, {})
        running = asyncio.create_task(run_call(session, transport))
        await socket.is_read.wait()
        await asyncio.sleep(0)
        try:
            yield WireClient(session, socket, settings, asr, llm)
        finally:
            await session.close()
            await running
    assert not check_order(socket.sent), "every response ends"
