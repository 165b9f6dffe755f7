"""Tools through whole calls. The scripted model refuses any prompt with an unmatched call."""

import asyncio
from contextlib import closing

import pytest

from antiphon import events
from antiphon.call.response.generation import MOST_CALLS, MOST_TOOL_ROUNDS
from antiphon.conversation.prompt import PENDING, estimate_tokens
from antiphon.errors import ContextOverflowError
from antiphon.messages import ToolCall
from antiphon.settings import TraceSettings
from antiphon.trace.store import TraceStore
from antiphon_app.replay.recording import find_journal, read_recording
from antiphon_app.replay.rerun import redecide
from tests.support.caller import call
from tests.support.fakes import FakeLlm, FakeTools, FakeTts

pytestmark = pytest.mark.virtual

BOOK = ToolCall("call_1", "book", '{"seats": 2}')
STORY = "This is one sentence of a story. " * 3


def shape(prompt):
    return [(m.role, m.text, *(c.name for c in m.tool_calls)) for m in prompt if m.role != "system"]


def heard(caller):
    return [ended.heard for ended in caller.seen(events.ReplyEnded)]


async def test_a_tool_is_part_of_one_turn_and_has_its_own_stage():
    tools = FakeTools(delay=0.8)
    async with call(llm=FakeLlm([BOOK], "It is booked."), tools=tools) as caller:
        end = await caller.say("Can you book it?")
        await caller.settle()
    (trace,) = caller.traces
    assert (tools.runs, heard(caller), caller.llm.offers) == ([BOOK], ["It is booked."], [["book"]] * 2)
    assert shape(caller.llm.prompts[1])[1:] == [("assistant", "", "book"), ("tool", "Booked.")]
    assert trace["stages"]["tool"] == pytest.approx(800) and trace["stages"]["queue"] < 1
    assert trace["first_audio_ms"] == pytest.approx(1000 * (caller.audible()[0] - end), abs=40)
    assert [span["notes"]["name"] for span in trace["spans"] if span["name"] == "tool"] == ["book"]
    assert caller.seen(events.ToolStarted) == [events.ToolStarted(BOOK)]
    assert caller.seen(events.ToolFinished) == [events.ToolFinished(BOOK, "Booked.", pytest.approx(0.8))]


@pytest.mark.parametrize("delay", [0, 0.15])
async def test_an_instant_tool_costs_only_the_second_request(delay):
    async def first_audio_ms(*replies):
        async with call(llm=FakeLlm(*replies, first_token=delay, per_token=0), tools=FakeTools()) as caller:
            caller.type("Book it")
            await caller.settle()
        return caller.traces[0]["first_audio_ms"]

    assert await first_audio_ms([BOOK], "Done.") == pytest.approx(
        await first_audio_ms("Done.") + delay * 1000
    )


async def test_a_draft_never_runs_or_announces_a_tool():
    tools = FakeTools()
    async with call(llm=FakeLlm([BOOK], "Very well."), tools=tools) as caller:
        await caller.say("Book the seats and")
        await asyncio.sleep(1.2)
        assert len(caller.llm.prompts) == 1
        await caller.say("no, do not?")
        await caller.settle()
    assert (tools.runs, caller.seen(events.ToolStarted), heard(caller)) == ([], [], ["Very well."])
    assert shape(caller.llm.prompts[-1]) == [("user", "Book the seats and no, do not?")]


async def test_a_tool_does_not_start_while_the_user_may_be_taking_it_back():
    tools = FakeTools()
    async with call(llm=FakeLlm([BOOK], "Very well.", first_token=0.5), tools=tools) as caller:
        caller.type("Book it")
        await asyncio.sleep(0.1)
        await caller.say("no do not book?")
        await caller.settle()
    assert (tools.runs, caller.outcomes) == ([], ["interrupted", "completed"])


async def test_a_booking_stays_in_history_when_its_confirmation_is_interrupted():
    tools = FakeTools()
    async with call(llm=FakeLlm([BOOK], STORY, "Yes."), tts=FakeTts(delay=1), tools=tools) as caller:
        caller.type("Book it")
        await caller.until(events.ToolFinished)
        await caller.say("Did that work?")
        await caller.settle()
    assert (tools.runs, heard(caller)) == ([BOOK], ["", "Yes."])
    assert shape(caller.llm.prompts[-1])[1:] == [
        ("assistant", "", "book"),
        ("tool", "Booked."),
        ("user", "Did that work?"),
    ]


async def test_the_conversation_goes_on_beside_a_slow_tool_and_its_result_is_spoken(tmp_path):
    tools, llm = FakeTools(delay=5), FakeLlm([BOOK], "Noon.", "It is booked.")
    with closing(TraceStore(TraceSettings(dir=tmp_path, record=True))) as store:
        async with call("traces.record=true", llm=llm, tools=tools, traces=store) as caller:
            caller.type("Book it")
            await asyncio.sleep(1)
            await caller.say("What time is it?")
            await caller.settle()
    assert (tools.runs, heard(caller)) == ([BOOK], ["", "Noon.", "It is booked."])
    assert shape(llm.prompts[1])[1:3] == [("assistant", "", "book"), ("tool", PENDING)]
    assert shape(llm.prompts[2])[-2:] == [("assistant", "Noon.", "book"), ("tool", "Booked.")]
    assert [trace["source"] for trace in caller.traces] == ["request", "voice", "tool"]
    (span,) = [span for span in caller.traces[2]["spans"] if span["name"] == "tool"]
    assert (span["start_ms"], span["end_ms"]) == (-5000, 0)
    assert all(step.is_same for step in redecide(read_recording(find_journal(None, tmp_path))))


async def test_a_late_result_waits_for_the_user_and_for_the_reply_in_progress():
    async with call(llm=FakeLlm([BOOK], STORY, "It is booked."), tools=FakeTools(delay=4)) as caller:
        caller.type("Book it")
        await asyncio.sleep(0.5)
        await caller.say("Tell me a story?")
        await caller.settle()
    assert heard(caller) == ["", STORY.strip(), "It is booked."]

    async with call(llm=FakeLlm([BOOK], "It is booked."), tools=FakeTools(delay=2)) as caller:
        caller.type("Book it")
        await asyncio.sleep(0.5)
        end = await caller.say("Is that one done by now?", 4)
        await caller.settle()
    assert caller.audible()[0] > end and heard(caller) == ["", "It is booked."]
    assert ("tool", "Booked.") in shape(caller.llm.prompts[-1])


async def test_a_model_that_calls_a_running_tool_again_waits_for_the_first_run():
    tools = FakeTools(delay=5)
    async with call(llm=FakeLlm([BOOK], [BOOK], "It is booked."), tools=tools) as caller:
        caller.type("Book it")
        await asyncio.sleep(1)
        await caller.say("Are you there?")
        await caller.settle()
    assert (tools.runs, heard(caller)) == ([BOOK], ["", "It is booked."])


@pytest.mark.parametrize("delay", [0, 3])
async def test_words_before_a_call_are_heard_once_and_stand_before_it_once(delay):
    llm = FakeLlm(["Checking", " that now", BOOK], "It is booked.", "Bye.")
    async with call(llm=llm, tools=FakeTools(delay)) as caller:
        caller.type("Book it")
        await caller.settle()
        caller.type("Thanks")
        await caller.settle()
    before = [("user", "Book it"), ("assistant", "Checking that now", "book"), ("tool", "Booked.")]
    assert shape(llm.prompts[1]) == before
    assert shape(llm.prompts[2]) == [*before, ("assistant", "It is booked."), ("user", "Thanks")]
    assert " ".join(caller.tts.texts) == "Checking that now It is booked. Bye."
    assert caller.time_of(events.ToolStarted) < caller.time_of(events.ItemEnded)
    assert caller.traces[0]["reply"] == "Checking that now It is booked."
    assert (caller.gaps, caller.traces[0]["metrics"]["underruns"]) == ([], 0)


async def test_history_keeps_only_the_heard_part_of_the_words_before_a_call():
    llm = FakeLlm(["One two six ten red big cat dog.", BOOK], "Unheard.", "Yes.")
    async with call("turn.echo_guard=false", llm=llm, tts=FakeTts(timings=True), tools=FakeTools()) as caller:
        caller.type("Book it")
        await caller.hear_reply_for(0.65)
        caller.type("Done?")
        await caller.settle()
    assert shape(llm.prompts[-1])[1:] == [
        ("assistant", "One two", "book"),
        ("tool", "Booked."),
        ("user", "Done?"),
    ]


async def test_rounds_and_calls_are_bounded_and_repeated_ids_are_made_unique():
    tools = FakeTools()
    async with call("llm.context_tokens=32000", llm=FakeLlm([BOOK] * 40), tools=tools) as caller:
        caller.type("Book it")
        await caller.settle()
    assert len({run.id for run in tools.runs}) == len(tools.runs) == MOST_TOOL_ROUNDS * MOST_CALLS
    assert caller.llm.offers == [["book"]] * MOST_TOOL_ROUNDS + [[]]


async def test_an_unknown_tool_and_malformed_arguments_become_results():
    llm = FakeLlm([ToolCall("a", "fly", "{}"), ToolCall("b", "book", '{"seats": ')], "Sorry.")
    async with call(llm=llm, tools=FakeTools()) as caller:
        caller.type("Book it")
        await caller.settle()
    *_, asked, unknown, malformed = llm.prompts[1]
    assert unknown.text.startswith("Error") and malformed.text.startswith("Error")
    assert [made.arguments for made in asked.tool_calls] == ["{}", "{}"]  # a server would refuse the other
    assert heard(caller) == ["Sorry."]


async def test_two_hundred_turns_with_tools_are_never_refused_for_their_length():
    def model(messages):
        if sum(map(estimate_tokens, messages)) > 2048:
            return [ContextOverflowError("too long")]
        return [BOOK] if messages[-1].text.endswith("0") else "Fine."

    llm = FakeLlm(model, first_token=0, per_token=0)
    async with call(
        llm=llm, tts=FakeTts(0), tools=FakeTools(result="seat " * 300), microphone=False
    ) as caller:
        for turn in range(200):
            caller.type(f"{'word ' * 20}{turn}")
            await asyncio.sleep(0.5)
    assert len(llm.prompts) == 220 and {prompt[0].role for prompt in llm.prompts} == {"system"}
    assert set(caller.outcomes) == {"completed"}


async def test_hanging_up_cancels_a_running_tool():
    tools = FakeTools(delay=20)
    async with call(llm=FakeLlm([BOOK]), tools=tools) as caller:
        caller.type("Book it")
        await caller.until(events.ToolStarted)
    assert (caller.outcomes, caller.seen(events.ToolFinished), len(asyncio.all_tasks())) == (
        ["hung_up"],
        [],
        1,
    )


async def test_a_model_that_has_not_opted_in_is_never_run_speculatively():
    llm = FakeLlm()
    async with call(llm=llm, speculates=False) as caller:
        await caller.say("Find me a train and")
        await asyncio.sleep(1.2)
        await caller.say("a bus?")
        await caller.settle()
    assert list(map(shape, llm.prompts)) == [[("user", "Find me a train and a bus?")]]
