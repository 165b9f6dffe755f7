import asyncio

import pytest

from antiphon import AntiphonError, CallEnded, CallStarted, ToolCall, current_call
from tests.api.scripted import scripted
from tests.server.clients import bearer, dialled, eventually, fetch, free_port

BOOK = [ToolCall("c1", "book", '{"day": "Friday"}')]


def book(day: str):
    """Book a day."""
    current_call().state["day"] = day
    current_call().instructions = f"They come on {day}."
    return "Booked."


def test_a_conversation_keeps_its_history_and_state_and_shows_each_turns_tools(tmp_path):
    assistant = scripted(tmp_path, BOOK, "Done.", lambda messages: f"{messages[0].text} {len(messages)}.")
    assistant.tool(book)

    @assistant.on_call
    async def greet(call):
        await call.say(f"Hello {call.metadata['name']}.")

    with assistant.conversation(metadata={"name": "Ana"}) as talk:
        first, second = talk.ask("Book Friday."), talk.ask("When?")
        assert (talk.greeting, talk.call.state) == ("Hello Ana.", {"day": "Friday"})
    assert (first.reply, [call.name for call in first.tool_calls]) == ("Done.", ["book"])
    assert (second.reply, second.tool_calls) == ("They come on Friday. 7.", ())
    assert first.trace["call_id"] == second.trace["call_id"] == talk.call.id


def test_a_tool_can_be_replaced_but_only_if_there_is_one(tmp_path):
    assistant = scripted(tmp_path, BOOK, lambda messages: messages[-1].text)
    assistant.tool(book)
    with assistant, assistant.conversation(tools={"book": lambda day: f"{day} is full."}) as talk:
        assert (talk.ask("Book Friday.").reply, talk.call.state) == ("Friday is full.", {})
    with pytest.raises(AntiphonError, match="cook"), assistant.conversation(tools={"cook": book}):
        pass


def test_an_observer_has_the_call_summarised_after_the_program_hung_up(tmp_path):
    assistant, summaries = scripted(tmp_path, BOOK, "Bye.", lambda asked: f"In short: {asked[0].text}"), []

    @assistant.tool(name="book")
    async def leave(day: str):
        """End it."""
        await current_call().hang_up()

    @assistant.on(CallEnded)
    def summarise(event):
        summaries.append((event.reason, event.call.id, assistant.complete(event.conversation[0].text)))

    with assistant.conversation() as talk:
        assert talk.ask("Book Friday.").reply == "Bye."
        with pytest.raises(AntiphonError, match="has ended"):
            talk.ask("Hello?")
    assert summaries == [("hung_up", talk.call.id, "In short: Book Friday.")]


async def test_metadata_comes_from_a_secret_or_from_the_address_of_one_who_holds_the_key(tmp_path):
    port, seen = free_port(), []
    assistant = scripted(tmp_path, "Hi.", settings={"server.port": port, "server.api_key": "sesame"})
    assistant.on(CallStarted)(lambda event: seen.append(event.call.metadata))
    route = f"127.0.0.1:{port}/v1/realtime"
    async with assistant:
        serving = asyncio.create_task(assistant.serve_async())
        await asyncio.sleep(0.5)
        minted = await fetch(
            f"http://{route}/client_secrets", bearer("sesame"), "POST", json={"metadata": {"user": 7}}
        )
        for count, token in enumerate([(await minted.json())["value"], "sesame"], 1):
            async with dialled(f"ws://{route}?user=1&model=m", bearer(token)):
                await eventually(lambda count=count: len(seen) == count)
        serving.cancel()
        await asyncio.wait([serving])
    assert seen == [{"user": 7}, {"user": "1"}]
