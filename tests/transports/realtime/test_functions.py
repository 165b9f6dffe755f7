"""Tools as a Realtime client sees them."""

import asyncio

import pytest

from antiphon.conversation.prompt import PENDING
from antiphon.messages import ToolCall
from tests.support.fakes import FakeLlm, FakeTools
from tests.support.wire import wire_call

pytestmark = pytest.mark.virtual

WEATHER = {"type": "function", "name": "weather", "description": "Look.", "parameters": {"type": "object"}}
LOOK = ToolCall("call_1", "weather", '{"city": "Leeds"}')
BOOK = ToolCall("call_2", "book", "{}")
STORY = "This is one sentence of a story. " * 2


def output(text="Rain.", call_id="call_1"):
    return {"type": "function_call_output", "call_id": call_id, "output": text}


def said(response):
    return [item["content"][0]["transcript"] for item in response["output"] if item["type"] == "message"]


async def test_a_function_call_is_a_response_of_its_own_and_one_turn_in_the_trace():
    async with wire_call(llm=FakeLlm([LOOK], "It rains.")) as client:
        assert (await client.update(tools=[WEATHER]))["tools"] == [WEATHER]
        await client.ask("Weather?")
        (call,) = (await client.done())["output"]
        assert client.types[client.types.index("response.created") + 1 :] == [
            "response.output_item.added",
            "conversation.item.added",
            "response.function_call_arguments.delta",
            "response.function_call_arguments.done",
            "response.output_item.done",
            "conversation.item.done",
            "response.done",
        ]
        await asyncio.sleep(1)
        await client.add(output(call_id=call["call_id"]))
        await client.ask()
        assert said(await client.done()) == ["It rains."]
    assert (call["name"], call["arguments"], call["status"]) == ("weather", LOOK.arguments, "completed")
    assert client.llm.last_prompt == [("user", "Weather?"), ("assistant", ""), ("tool", "Rain.")]
    (trace,) = client.traces
    assert trace["stages"]["tool"] == pytest.approx(1000, abs=25) and trace["stages"]["queue"] < 1
    assert trace["stages"]["llm"] == pytest.approx(320) and trace["outcome"] == "completed"


async def test_a_call_that_is_never_answered_does_not_count_against_the_next_turn():
    async with wire_call(llm=FakeLlm([LOOK], "Hello.")) as client:
        await client.ask("Weather?", tools=[WEATHER])
        await asyncio.sleep(10)
        await client.ask("Never mind")
        await asyncio.sleep(2)
    assert [trace["outcome"] for trace in client.traces] == ["unanswered", "completed"]
    assert client.traces[1]["first_audio_ms"] < 500


async def test_an_eager_client_does_not_cut_the_words_before_the_call():
    async with wire_call(llm=FakeLlm(["Checking that now.", LOOK], "It rains.")) as client:
        await client.update(tools=[WEATHER])
        await client.ask("Weather?")
        await client.until("response.function_call_arguments.done")
        await client.add(output())
        await client.ask()
        first, second = await client.done(), await client.done()
    assert [item["type"] for item in first["output"]] == ["message", "function_call"]
    assert (first["status"], said(first), said(second)) == (
        "completed",
        ["Checking that now."],
        ["It rains."],
    )
    assert client.llm.last_prompt[1:] == [("assistant", "Checking that now."), ("tool", "Rain.")]


async def test_a_late_output_waits_for_the_reply_in_progress():
    async with wire_call(llm=FakeLlm([LOOK], STORY, "It rains.")) as client:
        await client.update(tools=[WEATHER])
        await client.ask("Weather?")
        await client.done()
        await client.say("Tell a story?")
        assert ("tool", PENDING) in client.llm.last_prompt
        await client.add(output())
        await client.ask()
        assert [said(await client.done()) for _ in range(2)] == [[STORY.strip()], ["It rains."]]
    assert client.llm.last_prompt[-1] == ("tool", "Rain.")


async def test_a_late_output_does_not_cut_in_on_the_user():
    async with wire_call(llm=FakeLlm([LOOK], "It rains.")) as client:
        await client.update(tools=[WEATHER])
        await client.ask("Weather?")
        await client.done()
        await client.say("Is it going", then_silence=0)
        await client.add(output())
        await client.ask()
        await client.say("to rain?", then_silence=4)
    assert len(client.responses) == 2
    assert client.llm.last_prompt[-2:] == [("tool", "Rain."), ("user", "Is it going to rain?")]


async def test_the_servers_tools_are_out_of_the_clients_sight_and_reach():
    async with wire_call(llm=FakeLlm([BOOK], "Booked it."), tools=FakeTools(delay=1)) as client:
        await client.ask("Book it")
        await asyncio.sleep(0.5)
        assert (
            await client.refused("conversation.item.create", item=output(call_id="call_2")) == "item.call_id"
        )
        response = await client.done()
        clash = {"tools": [WEATHER | {"name": "book"}]}
        assert await client.refused("session.update", session=clash) == "session.tools.0.name"
    assert said(response) == ["Booked it."] and len(response["output"]) == 1
    question, answer = client.seen("conversation.item.added")
    assert answer["previous_item_id"] == question["item"]["id"]


async def test_a_round_with_both_kinds_waits_for_the_server_and_leaves_the_rest_to_the_client():
    async with wire_call(llm=FakeLlm([BOOK, LOOK], "Both done."), tools=FakeTools(delay=1)) as client:
        await client.update(tools=[WEATHER])
        await client.ask("Go")
        await client.until("response.function_call_arguments.done")
        await client.add(output())
        await client.ask()
        assert [said(await client.done()) for _ in range(2)] == [[], ["Both done."]]
    assert client.llm.offers == [["book", "weather"]] * 2
    assert client.llm.last_prompt[-2:] == [("tool", "Booked."), ("tool", "Rain.")]


async def test_malformed_arguments_go_back_to_the_model_and_not_to_the_client():
    async with wire_call(llm=FakeLlm([ToolCall("a", "weather", "{city")], "Which city?")) as client:
        await client.ask("Weather?", tools=[WEATHER])
        assert said(await client.done()) == ["Which city?"]
    assert "not a JSON object" in client.llm.last_prompt[-1][1]
    assert "response.function_call_arguments.done" not in client.types


async def test_tool_choice_none_and_one_call_at_a_time():
    tools = FakeTools()
    async with wire_call(llm=FakeLlm([BOOK], [LOOK, BOOK]), tools=tools) as client:
        await client.update(tools=[WEATHER], parallel_tool_calls=False)
        await client.ask("Go", tool_choice="none")
        await client.done()
        await client.ask("Go on")
        assert len((await client.done())["output"]) == 1
    assert (client.llm.offers, tools.runs) == ([[], ["book", "weather"]], [])


async def test_a_client_can_load_earlier_calls_but_answers_each_only_once():
    async with wire_call() as client:
        call = {"type": "function_call", "call_id": "call_1", "name": "weather", "arguments": "{}"}
        assert await client.refused("conversation.item.create", item=output()) == "item.call_id"
        await client.add(call)
        await client.add(output())
        for again in (call, output()):
            assert await client.refused("conversation.item.create", item=again) == "item.call_id"
        await client.ask()
        await client.done()
    assert client.llm.last_prompt == [("assistant", ""), ("tool", "Rain.")]
