"""What a client may not do gets an error that names it, and the call goes on."""

import asyncio
import json
import random

import pytest
from structlog.testing import capture_logs

from antiphon.errors import EngineError, RequestError
from antiphon.messages import ToolCall
from antiphon_app.transports.realtime.session_config import read_session
from tests.support.fakes import FakeLlm, FakeTools
from tests.support.wire import message, wire_call

pytestmark = pytest.mark.virtual

TOOL = {"type": "function", "name": "weather", "description": "Look.", "parameters": {"type": "object"}}
DEEP = json.loads('{"a":' * 40 + "1" + "}" * 40)
WRONG_SESSIONS = [
    ({"type": "transcription"}, "type"),
    ({"instructions": 7}, "instructions"),
    ({"max_output_tokens": "12"}, "max_output_tokens"),
    ({"output_modalities": []}, "output_modalities"),
    ({"modalities": ["text"]}, "modalities"),
    ({"input_audio_format": "g711_ulaw"}, "input_audio_format"),
    ({"prompt": {"id": "stored"}}, "prompt"),
    ({"truncation": "disabled"}, "truncation"),
    ({"tool_choice": {"type": "mcp", "server_label": "files"}}, "tool_choice"),
    (
        {"tools": [{"type": "mcp", "server_label": "files", "server_url": "http://mcp.invalid"}]},
        "tools.0.type",
    ),
    ({"tools": [TOOL, TOOL]}, "tools"),
    ({"tools": [TOOL | {"name": f"t{n}"} for n in range(129)]}, "tools"),
    ({"tools": [TOOL | {"parameters": {"title": "x" * 100_000}}]}, "tools"),
    ({"tools": [TOOL | {"parameters": {"title": "\ud800"}}]}, "tools"),
    ({"tools": [TOOL | {"parameters": DEEP}]}, "tools.0.parameters"),
    ({"tools": [TOOL | {"name": "two words"}]}, "tools.0.name"),
    ({"audio": {"output": {"voice": "voices/other.onnx"}}}, "audio.output.voice"),
    ({"audio": {"output": {"speed": 1.5}}}, "audio.output.speed"),
    ({"audio": {"output": {"format": {"type": "audio/pcmu", "rate": 24000}}}}, "audio.output.format.rate"),
    ({"audio": {"input": {"transcription": {"language": "fr"}}}}, "audio.input.transcription.language"),
    (
        {"audio": {"input": {"turn_detection": {"create_response": "no"}}}},
        "audio.input.turn_detection.create_response",
    ),
]
IMAGE = {"role": "user", "content": [{"type": "input_image", "image_url": "http://image.invalid/a.png"}]}
LONG = {"role": "user", "content": [{"type": "input_text", "text": "x" * 60_000}] * 2}
WRONG_EVENTS = [
    ("conversation.item.create", {"item": IMAGE}, "item.content.0.type"),
    ("conversation.item.create", {"item": LONG}, "item.content"),
    ("conversation.item.create", {"item": {"content": message("Hi")["content"]}}, "item.role"),
    ("conversation.item.create", {"item": {"type": "function_call_output", "output": ""}}, "item.call_id"),
    ("conversation.item.create", {"item": {"type": "item_reference", "id": "a"}}, "item.type"),
    ("conversation.item.create", {"item": message("Hi"), "previous_item_id": "none"}, "previous_item_id"),
    ("conversation.item.delete", {"item_id": "none"}, "item_id"),
    ("conversation.item.retrieve", {"item_id": "none"}, "item_id"),
    ("response.cancel", {"response_id": "none"}, "response_id"),
    (
        "response.create",
        {"response": {"input": [{"type": "item_reference", "id": "none"}]}},
        "response.input.0.id",
    ),
    ("response.create", {"response": {"input": [message("x" * 60_000)] * 2}}, "response.input"),
    ("response.create", {"response": {"metadata": {"k": 1}}}, "response.metadata.k"),
    (
        "response.create",
        {"response": {"audio": {"output": {"format": {"type": "audio/pcma"}}}}},
        "response.audio.output.format",
    ),
]


async def test_each_refusal_names_its_parameter_and_changes_nothing():
    async with wire_call() as client:
        for fields, param in WRONG_SESSIONS:
            session = {"instructions": "Changed.", **fields}
            assert await client.refused("session.update", session=session) == f"session.{param}"
            with pytest.raises(RequestError) as minting:
                read_session(session, client.settings, client.session.engines)
            assert minting.value.param == f"session.{param}"
        for kind, fields, param in WRONG_EVENTS:
            assert await client.refused(kind, **fields) == param
        assert await client.update() == client.events[0]["session"]
        await client.ask("Hello")
        assert (await client.done())["status"] == "completed"
    assert client.llm.last_prompt == [("user", "Hello")]


async def test_harmless_hints_pass():
    heard = {
        "noise_reduction": {"type": "near_field"},
        "transcription": {"model": "whisper-1", "language": "en-GB", "prompt": "Names."},
        "turn_detection": {
            "type": "server_vad",
            "threshold": 0.6,
            "prefix_padding_ms": 200,
            "idle_timeout_ms": None,
        },
    }
    async with wire_call() as client:
        await client.update(
            model="gpt-realtime",
            tracing="auto",
            truncation={"type": "retention_ratio", "retention_ratio": 0.8},
            reasoning={"effort": "low"},
            prompt=None,
            audio={"input": heard, "output": {"voice": "cedar", "speed": 1}},
        )
    assert "error" not in client.types


@pytest.mark.parametrize("preset", [{}, {"instructions": "Be brief.", "tools": [TOOL]}])
async def test_a_preset_locks_instructions_and_tools(preset):
    async with wire_call("llm.system_prompt=Be brief.", preset=preset) as client:
        for kind, under in (("session.update", "session"), ("response.create", "response")):
            for name, value in (
                ("instructions", "Other."),
                ("instructions", ""),
                ("tools", [TOOL | {"name": "x"}]),
            ):
                assert await client.refused(kind, **{under: {name: value}}) == f"{under}.{name}"
        rule = message("Other.", "system")
        assert await client.refused("conversation.item.create", item=rule) == "item.role"
        assert await client.refused("response.create", response={"input": [rule]}) == "response.input.0.role"
        assert (
            await client.refused("session.update", session={"tool_choice": "none"}) == "session.tool_choice"
        )
        await client.update(
            instructions="Be brief.", tools=preset.get("tools", []), output_modalities=["text"]
        )
        await client.ask("Hi", instructions="Be brief.")
        await client.done()
    assert client.llm.prompts[0][0].text == "Be brief." and len(client.llm.offers[0]) == len(
        preset.get("tools", [])
    )
    assert "Be brief." not in json.dumps(client.events)


def any_event(client, chance):
    pick = chance.choice
    items = [event["item"] for event in client.seen("conversation.item.added")][-4:] or [{"id": "none"}]
    item_id, call_id = pick(items)["id"], pick(items).get("call_id", "call_1")
    detection = {name: chance.random() < 0.7 for name in ("create_response", "interrupt_response")}
    heard = {"turn_detection": pick([None, detection, detection | {"idle_timeout_ms": 1000}])}
    said = {"format": {"type": pick(["audio/pcm", "audio/pcmu"])}}
    shared = [{"tools": pick([[], [TOOL], [TOOL]])}, {"output_modalities": [pick(["audio", "text"])]}]
    shared += [{"max_output_tokens": pick([1, "inf"])}, {"instructions": "Be brief."}, {}]
    response = pick(shared) | pick([{}, {}, {"conversation": "none"}, {"input": [message("Hi")]}])
    responses = [event["response"]["id"] for event in client.seen("response.created")]
    return pick(
        [
            (
                "session.update",
                {"session": pick(shared) | {"audio": pick([{"input": heard}, {"output": said}])}},
            ),
            (
                "conversation.item.create",
                {"item": message("Hi"), "previous_item_id": pick([None, item_id, "root"])},
            ),
            (
                "conversation.item.create",
                {"item": {"type": "function_call_output", "call_id": call_id, "output": ""}},
            ),
            (
                "conversation.item.truncate",
                {"item_id": item_id, "content_index": 0, "audio_end_ms": pick([0, 400])},
            ),
            (pick(["conversation.item.delete", "conversation.item.retrieve"]), {"item_id": item_id}),
            (
                pick(["input_audio_buffer.commit", "input_audio_buffer.clear", "output_audio_buffer.clear"]),
                {},
            ),
            (pick(["antiphon.hello", "antiphon.playback"]), {"item_id": item_id, "played_ms": 100}),
            ("response.cancel", {"response_id": pick([None, *responses[-2:]])}),
            *[("response.create", {"response": response})] * 3,
        ]
    )


def spoil(fields, chance):
    if not isinstance(fields, dict) or not fields or chance.random() < 0.2:
        return chance.choice([None, -1, 1e300, True, "", "\ud800", [], [{}], {}])
    name = chance.choice(list(fields))
    return fields | {name: spoil(fields[name], chance)}


@pytest.mark.parametrize("first_seed", range(0, 40, 10))
async def test_any_sequence_of_events_keeps_the_protocols_order_and_the_call_alive(first_seed):
    for seed in range(first_seed, first_seed + 10):
        await behave_at_random(seed)


async def behave_at_random(seed):
    chance, tools = random.Random(seed), FakeTools(delay=[0, 0.4, 3][seed % 3])
    book, look = ToolCall("call_1", "book", "{}"), ToolCall("call_1", "weather", "{}")
    replies = [
        "One. Two.",
        "Yes.",
        [],
        [book],
        [look],
        ["Wait.", book],
        ["Wait.", look, book],
        ["So", EngineError("down")],
    ]
    llm = FakeLlm(lambda _: chance.choice(replies), first_token=chance.choice([0, 0.15]))
    with capture_logs() as logs:
        async with wire_call(f"llm.greeting={'Hello.' * (seed % 2)}", llm=llm, tools=tools) as client:
            await client.update(tools=[TOOL])
            for number in range(30):
                kind, fields = any_event(client, chance)
                if chance.random() < 0.15 and isinstance(spoilt := spoil(fields, chance), dict):
                    fields = spoilt
                answer = await client.send(kind, event_id=f"e{number}", **fields)
                assert not answer or answer.get("error", {}).get("event_id") in (None, f"e{number}"), seed
                if chance.random() < 0.15:
                    await client.say(
                        chance.choice(["Okay.", "Stop.", "Who won?"]), chance.choice([0, 0.3, 0.8])
                    )
                await asyncio.sleep(chance.choice([0, 0, 0.1, 0.2, 0.7]))
            llm.replies = ["Goodbye."]
            await client.update(audio={"input": {"turn_detection": {}}}, max_output_tokens="inf")
            await asyncio.sleep(15)
            assert client.session.is_idle, seed
            await client.ask("Bye", output_modalities=["text"])
            await asyncio.sleep(1)
    assert client.responses[-1]["output"][0]["content"][0]["text"] == "Goodbye.", seed
    assert [entry for entry in logs if entry["log_level"] == "error"] == [], seed
    assert llm.running == 0, seed
    assert sorted(trace["turn"] for trace in client.traces) == list(range(1, len(client.traces) + 1)), seed
    assert all(ms >= 0 for trace in client.traces for ms in trace["stages"].values()), seed
