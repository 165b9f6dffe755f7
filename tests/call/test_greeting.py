import asyncio

import pytest

from antiphon import events
from antiphon.messages import Message
from tests.support.caller import call
from tests.support.fakes import FakeTts

pytestmark = pytest.mark.virtual

GREETING = "Hello there. This is the help desk and we are glad of your call."


async def test_the_greeting_is_spoken_without_the_model_and_enters_history():
    async with call(f"llm.greeting={GREETING}") as caller:
        await caller.until(events.ReplyEnded)
        assert not caller.llm.prompts
        caller.type("Hi")
        await caller.settle()
    assert caller.llm.last_prompt == [("assistant", GREETING), ("user", "Hi")]
    assert [trace["source"] for trace in caller.traces] == ["greeting", "request"]


async def test_an_interrupted_greeting_is_remembered_as_far_as_it_was_heard():
    async with call(f"llm.greeting={GREETING}", tts=FakeTts(timings=True)) as caller:
        await caller.hear_reply_for(1.5)
        await caller.say("Who are you?")
        await caller.settle()
    assert caller.llm.last_prompt == [("assistant", "Hello there. This is the"), ("user", "Who are you?")]


async def test_a_caller_who_speaks_first_or_comes_back_is_not_greeted():
    async with call(f"llm.greeting={GREETING}") as speaks:
        await speaks.say("What time is it?")
        await speaks.settle()
    async with call(f"llm.greeting={GREETING}") as returns:
        returns.session.add_message(Message("assistant", GREETING), "old")
        await asyncio.sleep(2)
    assert (speaks.tts.texts, returns.tts.texts) == (["It is twelve noon."], [])
