import json
import random
from contextlib import aclosing

import pytest

from antiphon.engines.protocols import ToolSpec
from antiphon.engines.remote.chat_stream import frames
from antiphon.engines.remote.llm import RemoteLlm
from antiphon.engines.runtime.job import Job, working_on
from antiphon.errors import ContextOverflowError, EngineError
from antiphon.messages import Message, ToolCall
from antiphon.settings import LlmSettings
from tests.support.engine_server import (
    DONE,
    HANG_UP,
    STALL,
    Answer,
    chat,
    delta,
    engine_server,
    event,
    events,
    refusal,
)

HELLO = (Message("user", "Hello"),)


async def ask(answer, messages=HELLO, tools=(), engine="openai", **settings):
    async with engine_server() as server:
        server.chat = answer
        async with aclosing(
            RemoteLlm(LlmSettings(engine=engine, base_url=server.base_url, **settings))
        ) as llm:
            return [piece async for piece in llm.stream(messages, tools)], server.requests[0].body


def call(index=None, id=None, **function):
    return delta(tool_calls=[{"index": index, "id": id, "function": function}])


async def test_only_the_answer_is_yielded_and_the_rest_is_noted():
    usage = {"prompt_tokens": 30, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 16}}
    answer = events(
        delta(role="assistant", content=None),
        b": ping\n\n",
        delta(reasoning="Hm"),
        delta(reasoning_content="so"),
        delta(content="Yes"),
        delta("stop", content="."),
        event({"choices": [], "usage": usage}),
        DONE,
    )
    with working_on(Job()) as job:
        assert (await ask(answer))[0] == ["Yes", "."]
    assert job.notes.pop("thinking_ms") >= 0
    assert job.notes.pop("connect_ms") >= 0
    assert job.notes == {"prompt_tokens": 30, "cached_tokens": 16, "output_tokens": 4}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
async def test_frames_survive_being_split_anywhere(newline):
    data = 'data: {"a": "é\u2028日"}\n\n: ping\n\nevent: x\ndata:{}\n\ndata: [DONE]'.replace(
        "\n", newline
    ).encode()

    async def pieces(seed):
        cuts = sorted(random.Random(seed).sample(range(len(data)), 12))
        for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
            yield data[start:stop]

    for seed in range(100):
        assert [payload async for payload in frames(pieces(seed), None)] == [
            '{"a": "é\u2028日"}',
            "{}",
            "[DONE]",
        ]


@pytest.mark.parametrize(
    "answer",
    [
        events(delta(content="Hi"), DONE, STALL),
        events(delta("length", content="Hi")),
        events(delta(content=[{"type": "thinking"}, {"type": "text", "text": "Hi"}]), DONE),
        Answer(
            [
                json.dumps(
                    {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}, indent=1
                ).encode()
            ]
        ),
    ],
    ids=["stays open", "no done", "parts", "not streamed"],
)
async def test_other_dialects_are_understood(answer):
    assert (await ask(answer))[0] == ["Hi"]


@pytest.mark.parametrize(
    ("ending", "complaint"),
    [
        ([event({"error": {"message": "engine died"}}), DONE], "engine died"),
        ([event({"object": "error", "message": "engine died"}), DONE], "engine died"),
        ([b'error: {"message": "slot gone"}\n\n'], "slot gone"),
        ([], "before the reply was complete"),
        ([delta("abort"), DONE], "before the reply was complete"),
        ([HANG_UP], "hung up"),
        ([b"data: {oops\n\n"], "malformed"),
        ([b"data: [1]\n\n"], "malformed"),
    ],
)
async def test_a_stream_that_fails_midway_is_an_error(ending, complaint):
    with pytest.raises(EngineError, match=complaint):
        await ask(events(delta(content="Hi"), *ending))


@pytest.mark.parametrize(
    "answer",
    [
        refusal(400, "This model's maximum context length is 2048 tokens."),
        refusal(400, "Too long", param="input_tokens"),
        refusal(400, "Too long", type="exceed_context_size_error", n_ctx=512),
        refusal(400, "Too long", code="context_length_exceeded"),
        events(event({"error": {"type": "exceed_context_size_error"}})),
    ],
)
async def test_overflow_is_told_from_other_errors(answer):
    with pytest.raises(ContextOverflowError, match=r"llm\.context_tokens"):
        await ask(answer)


async def test_interleaved_tool_call_fragments_are_joined():
    answer = chat(
        "On it.",
        call(0, "a", name="weather", arguments=""),
        call(1, "b", name="time"),
        call(0, arguments='{"city":'),
        call(0, "a", name="weather", arguments=' "Oslo"}'),
    )
    calls = [ToolCall("a", "weather", '{"city": "Oslo"}'), ToolCall("b", "time", "{}")]
    assert (await ask(answer))[0] == ["On it.", *calls]


async def test_calls_without_an_index_or_an_id_are_kept_apart():
    calls, _ = await ask(chat(call(name="time", arguments="{}"), call(id="b", name="time", arguments="{}")))
    assert [(each.name, each.arguments) for each in calls] == [("time", "{}")] * 2
    assert calls[0].id not in ("", "b")


async def test_tools_and_their_results_are_sent():
    messages = [
        Message("assistant", "", (ToolCall("a", "time", "{}"),)),
        Message("tool", "noon", answers="a"),
    ]
    _, sent = await ask(chat("Noon"), messages, [ToolSpec("time", "The time", {"type": "object"})])
    assert sent["messages"][0]["tool_calls"] == [
        {"id": "a", "type": "function", "function": {"name": "time", "arguments": "{}"}}
    ]
    assert sent["messages"][1] == {"role": "tool", "content": "noon", "tool_call_id": "a"}
    assert sent["tools"][0]["function"]["parameters"] == {"type": "object"}


async def test_openai_gets_only_standard_fields():
    _, sent = await ask(chat("Hi"))
    assert set(sent) == {"messages", "temperature", "max_tokens", "stream", "stream_options"}


async def test_vllm_is_told_not_to_think_and_extra_body_has_the_last_word():
    _, sent = await ask(chat("Hi"), engine="vllm", model="m", extra_body={"temperature": 1, "top_k": 5})
    assert sent["chat_template_kwargs"]["enable_thinking"] is False
    assert (sent["model"], sent["temperature"], sent["top_k"]) == ("m", 1, 5)


async def test_half_a_surrogate_pair_is_not_sent():
    _, sent = await ask(chat("Hi"), [Message("user", "年 \ud83d")])
    assert sent["messages"][0]["content"] == "年 ?"


@pytest.mark.parametrize(
    ("frame", "is_progress"),
    [(delta(reasoning="Hm"), True), (call(0, "a", name="time"), True), (delta(content=""), False)],
)
async def test_thoughts_and_calls_put_the_deadline_off_but_empty_frames_do_not(frame, is_progress):
    with working_on(Job()) as job:
        await ask(chat(frame))
    assert (job.alive_at > 0) == is_progress


@pytest.mark.parametrize("engine", ["vllm", "openai"])
async def test_vllm_reads_ahead_only_a_history_that_it_has_not_seen(engine):
    history = [Message("user", "One"), Message("assistant", "1"), *HELLO, Message("assistant", "Hi")]
    async with engine_server() as server:
        async with aclosing(RemoteLlm(LlmSettings(engine=engine, base_url=server.base_url))) as llm:
            assert [piece async for piece in llm.stream(history[:-1])]
            await llm.prefill(history)
            server.chat = refusal(503, "busy")  # which is for the next turn to report
            await llm.prefill(history[2:])
        ahead = [(len(each.body["messages"]), each.body["max_tokens"]) for each in server.requests[1:]]
    assert ahead == ([(3, 1)] if engine == "vllm" else [])
