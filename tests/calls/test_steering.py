"""A program steers calls that are held in virtual time."""

import asyncio

import pytest
from structlog.testing import capture_logs

from antiphon import AntiphonError, CallEnded, Message, ToolCall, UserSilent, current_call, events
from antiphon.tools.functions import function_tool
from antiphon.tools.toolbox import Filler, Tool, Toolbox
from antiphon_app.calls.builtin_tools import builtin_tools, hang_up_after_goodbye, is_a_farewell
from antiphon_app.calls.program import Program
from tests.support.caller import call
from tests.support.fakes import FakeLlm
from tests.support.wire import wire_call

pytestmark = pytest.mark.virtual
NOTICE = "This call is recorded for our own training."


def heard(caller):
    return [event.heard for event in caller.seen(events.ItemEnded) if event.heard]


def calling(name, arguments="{}"):
    return [ToolCall(f"id_{name}", name, arguments)]


def toolbox(*functions):
    return Toolbox([one if isinstance(one, Tool) else function_tool(one) for one in functions])


def noting(told):
    return Program(listeners=[lambda event, _: told.append(event)])


async def disclose(call):
    call.state["was_heard"] = await call.say(NOTICE, interruptible=False)


async def test_the_greeting_waits_for_the_hook_whose_instructions_apply_from_the_first_turn():
    async def hook(call):
        await asyncio.sleep(1)
        call.instructions = "Sell tea."
        await call.say("One moment.")

    async with call("llm.greeting=Hello.", program=Program([hook])) as caller:
        await caller.until(events.TurnTraced, 2)
        caller.type("Hi.")
        await caller.settle()
    assert heard(caller) == ["One moment.", "Hello.", "It is twelve noon."]
    assert caller.llm.prompts[-1][0] == Message("system", "Sell tea.")


@pytest.mark.parametrize("after_s", [0.1, 0.9, 2.1])
async def test_protected_speech_is_heard_whole_and_what_was_said_over_it_is_answered(after_s):
    async with call(program=Program([disclose])) as caller:
        await caller.hear_reply_for(after_s)
        await caller.say("what time is it")
        await caller.until(events.TurnTraced, 2)
        await caller.settle()
    assert heard(caller) == [NOTICE, "It is twelve noon."]
    assert caller.llm.last_prompt[-1] == ("user", "what time is it")
    assert not caller.gaps


async def test_a_stock_client_is_told_of_no_speech_until_protected_speech_has_ended():
    async with wire_call(program=Program([disclose])) as client:
        await client.until("response.output_audio.delta")
        await client.say("hello is anybody there", then_silence=5)
    assert [response["status"] for response in client.responses] == ["completed", "completed"]
    assert client.types.index("response.done") < client.types.index("input_audio_buffer.speech_started")


async def test_ordinary_speech_can_be_interrupted_and_the_program_learns_of_it():
    results = []

    async def hook(call):
        results.append(await call.say(NOTICE))

    async with call(program=Program([hook])) as caller:
        await caller.hear_reply_for(0.5)
        await caller.say("what time is it now")
        await caller.settle()
    assert results == [False]
    assert heard(caller)[-1] == "It is twelve noon." and NOTICE not in heard(caller)


async def test_a_refused_call_hears_why_and_is_closed_normally_without_a_greeting():
    async def refuse(call):
        await call.hang_up("We are closed.")

    async with wire_call("llm.greeting=Hello.", program=Program([refuse])) as client:
        await asyncio.sleep(5)
        assert client.socket.close_code == 1000
    said = client.seen("response.output_audio_transcript.done")
    assert [event["transcript"] for event in said] == ["We are closed."] and not client.seen("error")


async def test_a_tool_hangs_up_once_the_reply_is_heard_and_the_call_then_refuses_to_act():
    told, calls = [], []

    async def finish():
        """End it."""
        calls.append(current_call())
        await current_call().hang_up()

    llm = FakeLlm(calling("finish"), "Goodbye now.")
    async with call(llm=llm, tools=toolbox(finish), program=noting(told)) as caller:
        caller.type("Bye.")
        await asyncio.sleep(5)
    ended = told[-1]
    assert isinstance(ended, CallEnded) and ended.reason == "hung_up"
    assert [message.text for message in ended.conversation] == ["Bye.", "", "Done.", "Goodbye now."]
    with pytest.raises(AntiphonError, match=f"cannot say: call {ended.call_id} has ended"):
        await calls[0].say("Wait.")
    with pytest.raises(AntiphonError, match="cannot set instructions"):
        calls[0].instructions = "Be brief."


async def test_a_tool_hands_the_call_over_within_the_same_reply():
    def cancel():
        """Cancel it."""

    async def verify():
        """Check who it is."""
        current_call().tools = [cancel]
        current_call().instructions = "You handle cancellations."

    llm = FakeLlm(calling("verify"), "Go ahead.")
    async with call(llm=llm, tools=toolbox(verify), program=Program()) as caller:
        caller.type("It is me.")
        await caller.settle()
    assert llm.offers[-2:] == [["verify"], ["cancel"]]
    assert llm.prompts[-1][0].text == "You handle cancellations."


@pytest.mark.parametrize(("takes_s", "said"), [(0.2, ["Found."]), (3, ["Let me look.", "Found."])])
async def test_a_filler_is_said_only_for_a_slow_tool_and_is_not_first_audio(takes_s, said):
    async def search(_):
        await asyncio.sleep(takes_s)
        return "Here."

    spec = function_tool(lambda: None, "search").spec
    tools = toolbox(Tool(spec, search, "a test", filler=Filler("Let me look.", 1)))
    async with call(llm=FakeLlm(calling("search"), "Found."), tools=tools) as caller:
        await caller.say("find it please")
        await caller.until(events.TurnTraced)
    assert heard(caller) == said
    assert caller.traces[0]["first_audio_ms"] > takes_s * 1000
    assert "Let me look." not in str(caller.llm.prompts[-1])


async def test_a_tool_speaks_while_it_runs_in_the_order_that_a_client_expects():
    async def pay():
        """Take a payment."""
        assert await current_call().say("Please hold.", interruptible=False)
        await asyncio.sleep(1)
        return "Paid."

    llm = FakeLlm(calling("pay"), lambda messages: messages[-1].text)
    async with wire_call(llm=llm, tools=toolbox(pay), program=Program()) as client:
        await client.ask("Pay it.")
        await asyncio.sleep(8)
    said = [event["transcript"] for event in client.seen("response.output_audio_transcript.done")]
    assert list(filter(None, said)) == ["Please hold.", "Paid."]


async def test_a_config_alone_asks_after_a_silent_caller_and_then_hangs_up():
    told = []
    settings = ["call.silence_s=4", 'call.silence_prompts=["Hello?"]', "call.silence_goodbye=Goodbye."]
    async with call(*settings, program=noting(told)) as caller:
        await caller.until(events.TurnTraced)
        await caller.say("yes I am here")
        await asyncio.sleep(30)
    assert heard(caller) == ["Hello?", "It is twelve noon.", "Hello?", "Goodbye."]
    assert [event.count for event in told if isinstance(event, UserSilent)] == [1, 1, 2]
    assert told[-1].reason == "silence"


async def raises(call):
    raise KeyError("patient")


async def hangs(call):
    await asyncio.sleep(1000)


@pytest.mark.parametrize("hook", [raises, hangs])
async def test_a_hook_that_fails_ends_its_call_and_is_named(hook):
    with capture_logs() as logs:
        async with wire_call(program=Program([hook])) as client:
            error = (await client.until("error"))["error"]
    assert f"on_call hook {hook.__name__}" in error["message"] and "patient" not in error["message"]
    assert any(entry.get("hook") == hook.__name__ for entry in logs)


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_a_timer_speaks_when_it_is_due(is_cancelled):
    llm = FakeLlm(calling("set_timer", '{"seconds": 20}'), "Set.", calling("cancel_timers"), "Stopped.")
    async with call(llm=llm, tools=toolbox(*builtin_tools(["timers"], True)), program=Program()) as caller:
        for text in ["Set a timer.", "Stop it."][: 1 + is_cancelled]:
            caller.type(text)
            await caller.settle()
        await asyncio.sleep(25)
    assert heard(caller) == ["Set.", "Stopped." if is_cancelled else "Your timer is done."]


@pytest.mark.parametrize(("text", "ends"), [("Okay, bye.", True), ("Book it for Monday.", False)])
async def test_the_model_alone_cannot_end_a_call(text, ends):
    tools = toolbox(*builtin_tools(["end_call"], True))
    async with call(llm=FakeLlm(calling("end_call"), "Right."), tools=tools, program=Program()) as caller:
        caller.type(text)
        await asyncio.sleep(5)
        assert caller.session.has_ended == ends


@pytest.mark.parametrize(
    "text",
    ["How do you say goodbye in French?", "Don't hang up.", "Before I say bye, one more thing.", "Buy it."],
)
def test_talking_about_a_farewell_is_not_one(text):
    assert not is_a_farewell(text)


@pytest.mark.parametrize(("text", "ends"), [("Okay, thanks. Bye-bye!", True), ("Bye? Not yet.", False)])
async def test_a_plain_goodbye_ends_the_call_though_the_model_calls_nothing(text, ends):
    tools, program = toolbox(*builtin_tools(["end_call"], True)), Program(listeners=[hang_up_after_goodbye])
    async with call(llm=FakeLlm("Take care."), tools=tools, program=program) as caller:
        caller.type(text)
        await asyncio.sleep(5)
        assert (heard(caller), caller.session.has_ended) == (["Take care."], ends)


async def test_a_clients_update_does_not_undo_what_the_program_set():
    def cancel():
        """Cancel it."""

    async def hook(call):
        call.tools.remove(cancel)
        call.instructions = "Sell tea."

    async with wire_call(tools=toolbox(cancel), program=Program([hook])) as client:
        await asyncio.sleep(0.5)
        await client.update(output_modalities=["text"])
        await client.ask("Cancel it.")
        await client.done()
    assert (client.llm.offers[-1], client.llm.prompts[-1][0].text) == ([], "Sell tea.")
