"""Whole turns against a mock server that behaves as various real ones do."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager

import pytest

from antiphon import events
from antiphon.engines.llm.schemas import inlined, with_bounds_in_words
from antiphon.engines.loader import OwnEngines
from antiphon.engines.protocols import ToolSpec
from antiphon.messages import Message
from antiphon.tools.toolbox import Tool
from antiphon_app.simulate.caller import LoopbackCaller
from antiphon_app.startup import start_runtime
from tests.support import engine_server as mock
from tests.support.caller import Script, settings_with
from tests.support.fakes import FakeAsr
from tests.support.server import remote_settings

LAMP = '{"name": "set_lamp", "parameters": {"room": "hall"}}'


async def set_lamp(arguments):
    return f"lit the {arguments['room']}"


@pytest.fixture
def server():
    server = mock.EngineServer()
    server.speech = mock.speech(mock.tone(0.05))
    return server


@pytest.fixture
def calling(server, tmp_path):
    @asynccontextmanager
    async def calling(*overrides):
        lamp = Tool(ToolSpec("set_lamp", "Light a lamp.", {"type": "object"}), set_lamp, "a test")
        async with mock.engine_server(server):
            settings = settings_with(*remote_settings(server.base_url), f"traces.dir={tmp_path}", *overrides)
            async with start_runtime(settings, OwnEngines(FakeAsr()), [lamp]) as runtime:
                simulated = LoopbackCaller(runtime.new_session)
                async with simulated.calling(microphone=False):
                    server.requests.clear()
                    yield Script(simulated, None, None, None)

    return calling


async def turn(caller, text="Light the hall."):
    caller.type(text)
    await caller.until(events.TurnTraced, len(caller.traces) + 1)
    return caller.traces[-1]


def roles_sent(server):
    return [message["role"] for message in server.requests_to("chat")[-1].body["messages"]]


async def test_a_greeting_and_an_empty_conversation_both_start_with_the_user(server, calling):
    async with calling("llm.greeting=Hello.") as caller:
        await caller.until(events.TurnTraced)
        await turn(caller)
    assert roles_sent(server) == ["system", "user", "assistant", "user"]
    async with calling() as other:
        other.session.reply()
        await other.until(events.TurnTraced)
    assert roles_sent(server) == ["system", "user"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (mock.chat(" ", "\n"), "empty reply"),
        (mock.events(mock.delta(reasoning="Hmm"), mock.delta("length"), mock.DONE), "llm.max_tokens"),
        (mock.chat("<think>", "Hmm"), "llm.max_tokens"),
        (mock.tool_call("set_lamp", "{"), "tool call"),
    ],
)
async def test_a_reply_with_nothing_to_hear_fails_with_its_cause(server, calling, answer, cause):
    async with calling() as caller:
        server.chat = answer
        trace = await turn(caller)
    assert trace["outcome"] == "failed" and cause in trace["error"] and "Sorry" in trace["reply"]


async def test_one_empty_reply_is_tried_again(server, calling):
    async with calling() as caller:
        server.chat = [mock.chat(), mock.chat("Done.")]
        assert (await turn(caller))["reply"] == "Done."


@pytest.mark.parametrize(("first", "drip"), [("<think>", "hmm"), ("", "\n"), ("Well", ".")])
async def test_a_stream_that_never_says_more_meets_the_deadline(server, calling, first, drip):
    async with calling("faults.llm_deadline_s=0.2") as caller:
        steps = itertools.chain(
            [mock.delta(content=first)], itertools.cycle([0.02, mock.delta(content=drip)])
        )
        server.chat = mock.Answer(steps, "text/event-stream")
        assert "faults.llm_deadline_s" in (await turn(caller))["error"]


async def test_a_voice_that_drips_meets_the_deadline(server, calling):
    async with calling("faults.tts_deadline_s=0.3") as caller:
        server.speech = mock.Answer(itertools.cycle([mock.tone(0.001), 0.1]), "audio/pcm")
        assert "faults.tts_deadline_s" in (await turn(caller))["error"]


@pytest.mark.parametrize(
    "written",
    [
        LAMP,
        f"<tool_call>{LAMP}</tool_call>",
        f"```json\n{LAMP}\n```",
        f"<|python_tag|>{LAMP}",
        f"[TOOL_CALLS][{LAMP}]",
        '<function=set_lamp>{"room": "hall"}</function>',
        '{"type": "function", "function": {"name": "set_lamp", "arguments": {"room": "hall"}}}',
    ],
)
async def test_a_call_that_is_written_as_text_is_run_and_not_read_aloud(server, calling, written):
    async with calling() as caller:
        server.chat = [mock.chat(*written), mock.chat("Done.")]
        trace = await turn(caller)
    assert trace["reply"] == "Done."
    assert [event.result for event in caller.seen(events.ToolFinished)] == ["lit the hall"]


async def test_other_json_and_brackets_are_still_text(server, calling):
    async with calling() as caller:
        server.chat = mock.chat(*'Send {"name": "Ann"} if a < b.')
        assert (await turn(caller))["reply"] == 'Send {"name": "Ann"} if a < b.'


SIGNED = {"extra_content": {"google": {"thought_signature": "abc"}}}
FUNCTION = {"name": "set_lamp", "arguments": '{"room": "hall"}'}


@pytest.mark.parametrize(
    "deltas",
    [
        [{"tool_calls": [{"id": "a", "function": FUNCTION, **SIGNED}]}],
        [{"tool_calls": [{"index": 0, "function": {"name": "set_lamp", "arguments": {"room": "hall"}}}]}],
        [{"function_call": FUNCTION}],
        [{"tool_calls": [{"index": 0, "function": FUNCTION | part}]} for part in ({"arguments": "{}"}, {})],
    ],
)
async def test_a_call_in_any_shape_is_run_and_sent_back_whole(server, calling, deltas):
    async with calling() as caller:
        server.chat = [mock.events(*(mock.delta(**one) for one in deltas), mock.DONE), mock.chat("Done.")]
        await turn(caller)
    *_, asked, result = server.requests_to("chat")[-1].body["messages"]
    assert result["content"] == "lit the hall"
    assert ("extra_content" in asked["tool_calls"][0]) == ("extra_content" in json.dumps(deltas))


async def test_fields_that_a_reasoning_model_refuses_are_left_out_from_then_on(server, calling):
    def model(request):
        if "max_tokens" in request.body:
            return mock.refusal(
                400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            )
        if "temperature" in request.body:
            return mock.refusal(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return mock.chat("Done.")

    server.chat = model
    async with calling() as caller:
        assert (await turn(caller))["reply"] == "Done."
    (request,) = server.requests_to("chat")
    assert request.body["max_completion_tokens"] == 256


@pytest.mark.parametrize(("after_s", "outcome", "requests"), [(1, "completed", 2), (60, "failed", 1)])
async def test_retry_after_is_honoured_within_the_deadline(server, calling, after_s, outcome, requests):
    now, times = asyncio.get_running_loop().time, []

    def model(_):
        times.append(now())
        is_too_soon = times[-1] < times[0] + after_s
        return (
            mock.Answer([b"{}"], status=429, headers={"Retry-After": str(after_s)})
            if is_too_soon
            else mock.chat("Done.")
        )

    async with calling() as caller:
        server.chat = model
        assert ((await turn(caller))["outcome"], len(times)) == (outcome, requests)


async def test_a_speech_servers_format_rate_and_extra_fields_can_be_set(server, calling):
    server.speech = mock.speech(mock.tone(0.5, rate=22_050))
    given = ("tts.response_format=wav", "tts.sample_rate=22050", "tts.extra_body.sample_rate=22050")
    async with calling(*given) as caller:
        trace = await turn(caller)
    assert (
        server.requests_to("speech")[-1].body.items()
        >= {"response_format": "wav", "sample_rate": 22050}.items()
    )
    (spoken,) = [span["notes"]["audio_ms"] for span in trace["spans"] if span["name"] == "synthesis"]
    assert spoken >= 499


@pytest.mark.parametrize(("length", "is_remembered"), [(None, True), (32_000, True), (2500, False)])
async def test_memory_follows_the_servers_context_and_a_drop_is_traced(
    server, calling, length, is_remembered
):
    server.models = [{"id": "any", "max_model_len": length}]
    async with calling(f"llm.system_prompt={'Be kind. ' * 450}") as caller:
        for number in range(12):
            caller.session.add_message(Message("user", f"Fact {number}. " + "Words. " * 40), f"fact{number}")
        trace = await turn(caller)
    assert ("Fact 0." in json.dumps(server.requests_to("chat")[0].body)) == is_remembered
    assert (trace["metrics"]["history_dropped"] == 0) == is_remembered


def test_schemas_are_inlined_and_their_bounds_can_be_put_in_words():
    size = {"type": "integer", "maximum": 8}
    schema = {
        "$defs": {"Size": size},
        "properties": {"people": {"$ref": "#/$defs/Size", "description": "How many."}},
    }
    people = with_bounds_in_words(inlined(schema))["properties"]["people"]
    assert people == size | {"description": "How many. (maximum: 8)"}
    endless = {
        "$defs": {"Node": {"items": {"$ref": "#/$defs/Node"}}},
        "properties": {"a": {"$ref": "#/$defs/Node"}},
    }
    assert inlined(endless) == endless
