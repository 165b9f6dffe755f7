"""The Python API as a user holds it, with engines of their own."""

import asyncio
import threading
from contextlib import asynccontextmanager
from functools import partial

import pytest
import structlog
from structlog.testing import capture_logs

import antiphon
from antiphon import (
    AntiphonError,
    Assistant,
    CallEnded,
    CallStarted,
    Event,
    Message,
    ReplyEnded,
    ToolCall,
    ToolFinished,
    TurnTraced,
    current_call_id,
)
from antiphon.engines.runtime.job import Job, working_on
from antiphon_app.api import observers
from antiphon_app.api.replying import Replier
from tests.api.scripted import scripted
from tests.server.clients import dialled, eventually, free_port
from tests.support.fakes import FakeAsr, FakeLlm

QUICK = {"first_token": 0, "per_token": 0}


@pytest.fixture
def build(tmp_path):
    return partial(scripted, tmp_path)


def test_a_typed_question_is_answered_in_text_or_aloud_and_each_is_a_call_of_its_own(build):
    llm = FakeLlm("Noon.", **QUICK)
    with build(llm=llm, instructions="Be brief.", greeting="Hello.") as assistant:
        written, spoken = assistant.ask("Time?"), assistant.ask("And now?", aloud=True)
    assert (written.transcript, written.reply, len(written.audio)) == ("Time?", "Noon.", 0)
    assert spoken.reply == "Noon." and spoken.audio.max() > 0.2
    assert written.trace["call_id"] != spoken.trace["call_id"]
    assert list(llm.prompts[-1]) == [Message("system", "Be brief."), Message("user", "And now?")]


def test_files_profiles_the_environment_and_arguments_are_layered(tmp_path, monkeypatch):
    (file := tmp_path / "mine.toml").write_text("llm = { model = 'mine', temperature = 1, max_tokens = 9 }")
    monkeypatch.setenv("ANTIPHON_LLM__TEMPERATURE", "0.5")
    llm = Assistant("ollama", file, settings={"llm": {"max_tokens": 7}}, greeting="Hi.")._settings.llm
    assert (llm.engine, llm.model, llm.temperature, llm.max_tokens) == ("openai", "mine", 0.5, 7)
    assert llm.greeting == "Hi."


def test_a_tool_runs_once_and_observers_see_the_whole_call(build):
    call = ToolCall("call_1", "add", '{"a": 2, "b": 3}')
    assistant, seen, ran = build([call], lambda messages: f"It is {messages[-1].text}."), [], []

    @assistant.tool(name="add")
    def plus(a: int, b: int) -> int:
        ran.append(current_call_id())
        return a + b

    assistant.on(Event)(seen.append)
    answer = assistant.ask("Two and three?")
    assert answer.reply == "It is 5."
    assert [type(event).__name__ for event in seen] == [
        *("CallStarted", "UserSaid", "ReplyStarted", "ToolStarted"),
        *("ToolFinished", "ReplyEnded", "TurnTraced", "CallEnded"),
    ]
    assert [(event.tool_call.name, event.result) for event in seen if isinstance(event, ToolFinished)] == [
        ("add", "5")
    ]
    assert ran == list({event.call_id for event in seen}) == [answer.trace["call_id"]]


async def test_failing_hung_and_meddling_observers_harm_neither_the_call_nor_each_other(build, monkeypatch):
    monkeypatch.setattr(observers, "CATCH_UP_S", 0.05)
    monkeypatch.setattr(observers, "LONGEST_BACKLOG", 4)
    assistant, release, ended = build("Noon."), threading.Event(), asyncio.Queue()
    assistant.on(Event)(lambda _: release.wait())
    assistant.on(TurnTraced)(lambda event: event.trace.clear())

    @assistant.on(CallEnded)
    async def fail(event):
        ended.put_nowait(event.call_id)
        raise SystemExit("oops")

    with capture_logs() as logs:
        async with assistant:
            for _ in range(2):
                answer = await assistant.ask_async("Time?")
                assert (answer.reply, await ended.get()) == ("Noon.", answer.trace["call_id"])
    release.set()
    said = [entry["event"] for entry in logs]
    assert said.count("an observer failed") == 2
    assert said.count("an observer is too slow, and is missing events") == 1


def test_a_reply_function_without_the_model_loads_none(build):
    assistant = build(settings={"llm.model": "./no-such-model"})

    @assistant.reply
    async def repeat(messages):
        yield f"{messages[-1].text} "
        yield current_call_id()

    answer = assistant.ask("Hello")
    assert answer.reply == f"Hello {answer.trace['call_id']}"


def test_a_reply_function_passes_context_and_tools_on_to_the_model(build):
    llm = FakeLlm([ToolCall("call_1", "clock", "{}")], "Noon.", **QUICK)
    assistant = build(llm=llm)
    assistant.tool(lambda: "12:00", name="clock")
    assistant.reply(lambda messages, model: model(messages, context="Use the clock."))
    answer = assistant.ask("Time?")
    assert (answer.transcript, answer.reply) == ("Time?", "Noon.")
    assert llm.last_prompt == [("user", "Use the clock.\n\nTime?"), ("assistant", ""), ("tool", "12:00")]


async def test_an_interruption_closes_the_reply_function_and_the_model_at_once():
    llm, closed = FakeLlm("One two three.", **QUICK), []

    async def answer(messages, model):
        try:
            async for piece in model(messages):
                yield piece
        finally:
            closed.append(True)

    stream = Replier(answer, speculate=False, uses_model=True, llm=llm).stream([Message("user", "Count.")])
    await anext(stream)
    await stream.aclose()
    assert (closed, llm.aborted) == ([True], 1)


@pytest.mark.parametrize("piece", [ValueError("secret"), b"bytes"])
def test_a_failing_reply_function_fails_only_its_turn(build, piece):
    assistant = build()

    @assistant.reply
    async def answer(messages):
        if messages[-1].text == "Fail." and isinstance(piece, Exception):
            raise piece
        yield piece if messages[-1].text == "Fail." else "Fine."

    with assistant:
        with pytest.raises(AntiphonError, match=r"ValueError|yielded a bytes"):
            assistant.ask("Fail.")
        assert assistant.ask("Again.").reply == "Fine."


class Eager(FakeLlm):
    speculate = True


async def alone(messages):
    yield "Noon."


async def with_model(messages, model):
    yield "Noon."


@pytest.mark.parametrize(
    ("llm", "function", "options", "speculated"),
    [
        (FakeLlm, None, {}, False),
        (Eager, None, {}, True),
        (Eager, alone, {}, False),
        (Eager, with_model, {}, False),
        (FakeLlm, alone, {"speculate": True}, True),
        (FakeLlm, with_model, {"speculate": True}, True),
    ],
)
async def test_a_users_own_code_is_speculated_only_if_it_opts_in(build, llm, function, options, speculated):
    assistant = build(llm=llm())
    if function:
        assistant.reply(**options)(function)
    async with assistant:
        session = assistant._entered.new_session()
        assert session._dialog.policy.speculate is speculated
        await session.close()


@asynccontextmanager
async def calling(assistant, port):
    with capture_logs() as logs:
        serving = asyncio.create_task(assistant.serve_async())
        async with asyncio.timeout(60):
            await eventually(lambda: serving.done() or any(entry["event"] == "ready" for entry in logs))
            async with dialled(f"ws://127.0.0.1:{port}/v1/realtime") as call:
                yield call
        serving.cancel()
        await asyncio.wait([serving])


async def test_a_served_assistant_greets_a_caller_and_stops_when_cancelled(build):
    port = free_port()
    assistant, seen = build("Noon.", greeting="Welcome.", settings={"server.port": port}), []
    assistant.on(CallStarted, ReplyEnded, CallEnded)(seen.append)
    async with calling(assistant, port) as call:
        await call.until("response.done")
    assert [type(event) for event in seen] == [CallStarted, ReplyEnded, CallEnded]
    assert (seen[1].text, seen[1].outcome) == ("Welcome.", "completed")


async def test_a_reply_function_knows_its_call_in_an_out_of_band_response(build):
    port = free_port()
    assistant = build(settings={"server.port": port})

    @assistant.reply
    async def name_the_call(messages):
        yield current_call_id()

    aside = {"conversation": "none", "output_modalities": ["text"]}
    async with calling(assistant, port) as call:
        [created] = call.seen("session.created")
        await call.send("response.create", response=aside)
        written = await call.until("response.output_text.done")
    assert written["text"] == created["session"]["id"]


def test_what_people_say_is_not_logged_where_the_program_has_not_set_up_logging(build, capsys):
    structlog.reset_defaults()
    build("Noon.").ask("My secret.")
    written = capsys.readouterr()
    assert written.out == "" and "secret" not in written.err


async def returns(messages):
    return "Noon."


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        (lambda _: Assistant("no-such-profile"), "name a file or a profile"),
        (lambda _: Assistant(settings={"llm.temprature": 1}), "did you mean 'llm.temperature'"),
        (lambda _: Assistant(llm=alone), r"llm= takes an object with a stream\(\)"),
        (lambda _: Assistant(asr=FakeAsr), r"asr= takes an object with a transcribe\(\)"),
        (lambda assistant: assistant.reply(returns), "async generator"),
        (lambda assistant: assistant.reply(lambda: None), r"takes \(messages\)"),
        (lambda assistant: assistant.on(print), r"@assistant.on\(ReplyEnded\)"),
        (lambda assistant: assistant.ask(" "), "the question is empty"),
        (
            lambda assistant: [assistant.tool(lambda: 1, name="x") for _ in "12"] and assistant.ask("?"),
            "two tools",
        ),
    ],
)
def test_a_mistake_is_named_with_its_fix(build, mistake, problem):
    with pytest.raises(AntiphonError, match=problem):
        mistake(build("Noon."))


async def test_blocking_inside_an_event_loop_and_changing_a_started_assistant_are_refused(build, tmp_path):
    assistant = build("Noon.")
    for block, instead in (assistant.serve, "serve_async"), (assistant.__enter__, "async with"):
        with pytest.raises(AntiphonError, match=instead):
            block()
    async with assistant:
        with pytest.raises(AntiphonError, match="already started"):
            assistant.tool(lambda: 1, name="late")
        with pytest.raises(AntiphonError, match=r"missing\.wav"):
            await assistant.ask_async(tmp_path / "missing.wav")


def test_there_is_no_call_id_outside_a_call():
    with working_on(Job()), pytest.raises(LookupError, match="only inside a tool"):
        antiphon.current_call_id()
