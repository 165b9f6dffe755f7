"""The Realtime route, over a real socket. Every standard event is checked against OpenAI's own models."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import aiohttp
import numpy as np
from openai import AsyncOpenAI
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from antiphon.audio.pcm import silence, to_pcm16
from tests.support.engine_server import STALL, chat, refusal, speech, tone, transcription
from tests.support.server import running_server
from tests.support.voices import hum, loudness_model
from tests.support.wire import SERVER_EVENT


class Client:
    def __init__(self, socket):
        self.socket = socket
        self.events = []

    @property
    def types(self):
        return [event["type"] for event in self.events]

    async def send(self, kind, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def say(self, seconds=1.0, then_silence=3.0, piece=961):
        """In pieces of an odd size, since nothing says that a sample may not be split."""
        pcm = to_pcm16(np.concatenate([hum(seconds, rate=24_000), silence(round(then_silence * 24_000))]))
        for at in range(0, len(pcm), piece):
            await self.send(
                "input_audio_buffer.append", audio=base64.b64encode(pcm[at : at + piece]).decode()
            )

    async def type(self, text):
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        await self.send("conversation.item.create", item=item)
        await self.send("response.create")

    async def until(self, kind):
        async with asyncio.timeout(30):
            async for message in self.socket:
                self.events.append(event := json.loads(message))
                if not event["type"].startswith("antiphon."):
                    SERVER_EVENT.validate_python(event)
                if event["type"] == kind:
                    return event
        raise AssertionError(f"the call ended before {kind}")


@asynccontextmanager
async def calling(*overrides):
    async with (
        running_server(*overrides, speech_probability=loudness_model) as server,
        connect(server.url, proxy=None) as socket,
    ):
        yield server, Client(socket)


async def test_a_spoken_turn_gives_the_protocols_events_in_order_and_one_trace():
    async with calling() as (server, client):
        await client.say()
        done = await client.until("response.done")
        await client.socket.close()
        await asyncio.to_thread(server.admission.runtime.traces.close)
        (line,) = next(server.traces.glob("*.jsonl")).read_text().splitlines()
    assert list(dict.fromkeys(client.types)) == [
        "session.created",
        "input_audio_buffer.speech_started",
        "input_audio_buffer.speech_stopped",
        "input_audio_buffer.committed",
        "conversation.item.added",
        "conversation.item.done",
        "conversation.item.input_audio_transcription.delta",
        "conversation.item.input_audio_transcription.completed",
        "response.created",
        "response.output_item.added",
        "response.content_part.added",
        "response.output_audio.delta",
        "response.output_audio_transcript.delta",
        "response.output_audio.done",
        "response.output_audio_transcript.done",
        "response.content_part.done",
        "response.output_item.done",
        "response.done",
    ]
    deltas = [event["delta"] for event in client.events if event["type"] == "response.output_audio.delta"]
    assert b"".join(map(base64.b64decode, deltas))[400:-400] == tone(0.5)[400:-400]  # it fades
    assert done["response"]["output"][0]["content"][0]["transcript"] == "It is noon."
    assert json.loads(line)["transcript"] == "What time is it?"


async def test_the_official_sdk_holds_a_typed_turn_with_its_usual_names_and_hints():
    async with running_server() as server:
        sdk = AsyncOpenAI(api_key="anything", websocket_base_url=server.url.removesuffix("/realtime"))
        async with sdk.realtime.connect(model="gpt-realtime") as call, asyncio.timeout(30):
            heard = {"turn_detection": {"type": "semantic_vad"}, "transcription": {"model": "whisper-1"}}
            audio = {"input": heard, "output": {"voice": "marin"}}
            await call.session.update(
                session={"type": "realtime", "instructions": "Be brief.", "audio": audio}
            )
            content = [{"type": "input_text", "text": "Hello"}]
            await call.conversation.item.create(item={"type": "message", "role": "user", "content": content})
            await call.response.create()
            event = await anext(event async for event in call if event.type in ("error", "response.done"))
    assert event.response.status == "completed"
    assert server.engines.requests_to("chat")[0].body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello"},
    ]


async def test_cancel_closes_the_requests_upstream():
    async with calling() as (server, client):
        server.engines.chat = chat("A first sentence.", " And", STALL)
        server.engines.speech = speech(tone(0.5), STALL)
        await client.type("Hello")
        await client.until("response.output_audio.delta")
        await client.send("response.cancel")
        done = await client.until("response.done")
        async with asyncio.timeout(10):
            await asyncio.gather(*(request.aborted.wait() for request in server.engines.requests))
    assert done["response"]["status_details"]["reason"] == "client_cancelled"
    assert {request.route for request in server.engines.aborted} == {"chat", "speech"}


async def test_truncate_shortens_the_next_prompt():
    async with calling() as (server, client):
        server.engines.chat, server.engines.speech = chat("One two six ten."), speech(tone(0.8))
        await client.type("Count")
        item_id = (await client.until("response.done"))["response"]["output"][0]["id"]
        await client.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=450)
        await client.until("conversation.item.truncated")
        await client.type("Again")
        await client.until("response.done")
    assert server.engines.requests_to("chat")[1].body["messages"][2]["content"] == "One two"


async def test_push_to_talk():
    async with calling() as (_, client):
        await client.send("session.update", session={"audio": {"input": {"turn_detection": None}}})
        await client.say()
        await client.send("input_audio_buffer.commit")
        await client.send("response.create")
        done = await client.until("response.done")
    assert done["response"]["status"] == "completed"
    assert "input_audio_buffer.speech_started" not in client.types


def audio_format(**fields):
    return {"type": "session.update", "session": {"audio": {"input": {"format": fields}}}}


async def test_malformed_events_get_an_error_and_the_call_goes_on():
    wrong = [
        ({"type": "nonsense"}, "type"),
        ({"type": ["x"]}, "type"),
        ({"type": "input_audio_buffer.append"}, "audio"),
        ({"type": "input_audio_buffer.append", "audio": "not base64!"}, "audio"),
        ({"type": "input_audio_buffer.append", "audio": 7}, "audio"),
        ({"type": "input_audio_buffer.commit"}, None),
        ({"type": "session.update", "session": "x"}, "session"),
        ({"type": "session.update", "session": {"instructions": "x" * 100_001}}, "session.instructions"),
        ({"type": "session.update", "session": {"instructions": "\ud800"}}, "session.instructions"),
        ({"type": "session.update", "session": {"tools": [{"type": "mcp"}]}}, "session.tools.0.type"),
        *[
            (audio_format(rate=rate), "session.audio.input.format.rate")
            for rate in (8000, 16000, 44100, 48000)
        ],
        (audio_format(channels=2), "session.audio.input.format.channels"),
        ({"type": "conversation.item.create", "item": {"role": "user", "content": []}}, "item.content"),
        (
            {"type": "conversation.item.truncate", "item_id": "x", "content_index": 0, "audio_end_ms": 1},
            "item_id",
        ),
        ({"type": "response.cancel"}, None),
    ]
    async with calling() as (_, client):
        for message in ("{", "[]", b"\xff\x00", "[" * 100_000):
            await client.socket.send(message)
            assert (await client.until("error"))["error"]["code"] == "invalid_json"
        for number, (event, param) in enumerate(wrong):
            await client.socket.send(json.dumps({**event, "event_id": f"e{number}"}))
            error = (await client.until("error"))["error"]
            assert (error["event_id"], error["param"]) == (f"e{number}", param)
        await client.type("Hello")
        assert (await client.until("response.done"))["response"]["status"] == "completed"


async def test_a_failing_engine_fails_one_response():
    async with calling() as (server, client):
        server.engines.chat = [refusal(400, "out of memory"), chat("Fine.")]
        await client.type("Hello")
        details = (await client.until("response.done"))["response"]["status_details"]
        assert details["type"] == "failed" and "out of memory" in details["error"]["message"]
        await client.type("Hello")
        assert (await client.until("response.done"))["response"]["status"] == "completed"


async def test_a_cooperative_client_is_told_to_pause_and_flush_and_its_reports_are_believed():
    async with calling("turn.echo_guard=false") as (server, client):
        server.engines.chat, server.engines.speech = chat("One two six ten."), speech(tone(20))
        server.engines.transcription = transcription("Stop.")
        await client.send("antiphon.hello")
        await client.type("Count")
        item_id = (await client.until("response.output_audio.delta"))["item_id"]
        await client.send("antiphon.playback", item_id=item_id, played_ms=10, underruns=2)
        await client.say()
        trace = (await client.until("antiphon.trace"))["trace"]
    extensions = [kind for kind in client.types if kind.startswith("antiphon.")]
    assert extensions == ["antiphon.pause", "antiphon.flush", "antiphon.partial", "antiphon.trace"]
    assert (trace["first_audio_source"], trace["metrics"]["client_underruns"]) == ("reported", 2)


async def test_calls_are_refused_while_starting_when_full_and_without_the_key():
    async def status(server, **options):
        try:
            async with connect(server.url, proxy=None, **options):
                return 101
        except InvalidStatus as refused:
            return refused.response.status_code

    key = {"additional_headers": {"Authorization": "Bearer sesame"}}
    async with running_server("server.max_calls=1", "server.api_key=sesame") as server:
        assert await status(server) == 401
        assert await status(server, additional_headers={"Authorization": "Bearer wrong"}) == 401
        async with connect(
            server.url, proxy=None, subprotocols=["realtime", "openai-insecure-api-key.sesame"]
        ):
            assert await status(server, **key) == 503
        async with aiohttp.ClientSession(server.http_url) as http:
            assert (await http.get("/readyz")).status == 200
            server.admission.runtime = None
            assert [(await http.get(path)).status for path in ("/healthz", "/readyz")] == [200, 503]
        assert await status(server, **key) == 503
