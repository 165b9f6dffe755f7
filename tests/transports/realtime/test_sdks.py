"""OpenAI's own clients, unmodified, against the real server on loopback."""

import asyncio
import base64

import numpy as np
import pytest
from openai import AsyncOpenAI

from antiphon.audio.pcm import CALL_RATE, silence, to_pcm16
from tests.support.engine_server import chat, speech, tone, tool_call
from tests.support.server import running_server
from tests.support.voices import hum, loudness_model
from tests.support.wire import check_order, message

SPOKEN = to_pcm16(np.concatenate([hum(1, rate=CALL_RATE), silence(3 * CALL_RATE)]))
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


async def test_the_official_sdk_sends_every_event_and_runs_a_function():
    events = []

    async def until(kind):
        async for event in call:
            events.append(event.model_dump(exclude_unset=True))
            assert event.type != "error", event
            if event.type == kind:
                return event
        raise AssertionError(f"the call ended before {kind}")

    async with running_server(speech_probability=loudness_model) as server:
        server.engines.chat = [tool_call("weather", '{"city": "Leeds"}'), chat("It rains."), chat("Cut.", 30)]
        sdk = AsyncOpenAI(api_key="unused", websocket_base_url=server.url.removesuffix("/realtime"))
        async with sdk.realtime.connect(model="gpt-realtime") as call, asyncio.timeout(30):
            session = {"type": "realtime", "tools": [WEATHER], "audio": {"input": {"turn_detection": None}}}
            await call.session.update(session=session)
            await call.input_audio_buffer.clear()
            await call.input_audio_buffer.append(audio=base64.b64encode(SPOKEN).decode())
            await call.input_audio_buffer.commit()
            await call.response.create()
            (asked,) = (await until("response.done")).response.output
            result = {"type": "function_call_output", "call_id": asked.call_id, "output": "Rain."}
            await call.conversation.item.create(item=result)
            await call.response.create()
            (answer,) = (await until("response.done")).response.output
            await call.conversation.item.truncate(item_id=answer.id, content_index=0, audio_end_ms=0)
            await call.conversation.item.retrieve(item_id=answer.id)
            truncated = (await until("conversation.item.retrieved")).item
            await call.conversation.item.delete(item_id=answer.id)
            await call.conversation.item.create(item=message("More"))
            await call.response.create(response={"output_modalities": ["text"]})
            await until("response.output_text.delta")
            await call.response.cancel()
            assert (await until("response.done")).response.status == "cancelled"
    assert not check_order(events) and all(event["event_id"] for event in events)
    assert (answer.content[0].transcript, truncated.content[0].transcript) == ("It rains.", "")
    first, second, _ = (request.body for request in server.engines.requests_to("chat"))
    assert first["tools"][0]["function"]["name"] == "weather"
    assert second["messages"][-1] == {"role": "tool", "content": "Rain.", "tool_call_id": asked.call_id}


async def test_an_agents_sdk_session_holds_a_spoken_turn_with_a_tool_call_and_is_interrupted():
    from agents import function_tool, set_tracing_disabled
    from agents.realtime import RealtimeAgent, RealtimeRunner

    set_tracing_disabled(True)  # or it would send its traces to OpenAI
    cities, seen = [], []

    @function_tool
    def weather(city: str) -> str:
        """The weather in a city."""
        cities.append(city)
        return "Rain."

    async def until(kind):
        async for event in session:
            seen.append(event)
            if event.type in (kind, "error"):
                return

    async with running_server("turn.echo_guard=false", speech_probability=loudness_model) as server:
        server.engines.chat = [
            tool_call("weather", '{"city": "Leeds"}', "Checking."),
            chat("It rains."),
            chat("Noon."),
        ]
        server.engines.speech = lambda request: speech(tone(4 if "rains" in request.body["input"] else 0.3))
        runner = RealtimeRunner(RealtimeAgent("Guide", instructions="Be brief.", tools=[weather]))
        model_config = {"url": server.url, "api_key": "unused"}
        async with await runner.run(model_config=model_config) as session, asyncio.timeout(30):
            await session.send_audio(SPOKEN)
            await until("agent_end")
            await until("audio")
            await session.send_audio(SPOKEN)
            await until("agent_end")
            await until("agent_end")
    assert [event for event in seen if event.type == "error"] == []
    assert cities == ["Leeds"] and "audio_interrupted" in [event.type for event in seen]
    wire = [
        event.data.data
        for event in seen
        if event.type == "raw_model_event" and event.data.type == "raw_server_event"
    ]
    statuses = [event["response"]["status"] for event in wire if event["type"] == "response.done"]
    assert statuses == ["completed", "cancelled", "completed"] and not check_order(wire)
    roles = [(m["role"], m["content"]) for m in server.engines.requests_to("chat")[1].body["messages"]]
    assert roles == [
        ("system", "Be brief."),
        ("user", "What time is it?"),
        ("assistant", "Checking."),
        ("tool", "Rain."),
    ]
