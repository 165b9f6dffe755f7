"""The Realtime protocol with no socket, for virtual time, and the rules that its events must keep."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import numpy as np
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from antiphon.audio.pcm import CALL_RATE, silence, to_pcm16
from antiphon.call.session import Session
from antiphon.config import load_settings
from antiphon.engines.loader import Engines
from antiphon.events import TurnTraced
from antiphon_app.transports.realtime.protocol import RealtimeProtocol
from antiphon_app.transports.realtime.session_config import read_session
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts
from tests.support.voices import loudness_model

SERVER_EVENT = TypeAdapter(RealtimeServerEvent)
PACKET = CALL_RATE // 10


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


class WireClient:
    def __init__(self, session, exchange, asr):
        self.session, self.exchange, self.asr, self.llm = session, exchange, asr, session.engines.llm
        self.events = [exchange.opening()]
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
        """Returns the direct answer, if there is one."""
        answers = await self.exchange.receive(json.dumps({"type": kind, **fields}))
        self.events += json.loads(json.dumps(answers, allow_nan=False))
        return answers[0] if answers else None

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
        for at in range(0, len(audio), PACKET):
            await asyncio.sleep(PACKET / CALL_RATE)
            data = base64.b64encode(encode(audio[at : at + PACKET])).decode()
            await self.send("input_audio_buffer.append", audio=data)

    async def until(self, kind):
        """The next event of that kind after the last one that this returned."""
        async with asyncio.timeout(60):
            while kind not in self.types[self._read :]:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        self._read = self.types.index(kind, self._read) + 1
        return self.events[self._read - 1]

    async def done(self):
        return (await self.until("response.done"))["response"]

    async def _listen(self):
        async for event in self.exchange.events():
            self.events.append(json.loads(json.dumps(event, allow_nan=False)))


@asynccontextmanager
async def wire_call(*overrides, llm=None, tts=None, preset=None, **engine_fields):
    settings = load_settings(
        overrides=["asr.partials=false", "turn.echo_guard=false", *overrides], environ={}
    )
    asr = FakeAsr()
    engines = Engines(asr, llm or FakeLlm(), tts or FakeTts(), loudness_model, **engine_fields)
    session = Session(engines, settings)
    fields = None if preset is None else read_session(preset, settings, engines)
    client = WireClient(session, RealtimeProtocol(session, settings, fields), asr)
    listening = asyncio.create_task(client._listen())
    await asyncio.sleep(0)
    try:
        yield client
    finally:
        await session.close()
        await listening
    assert not check_order(client.events), "every response ends"
