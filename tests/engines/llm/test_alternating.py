"""Seeded random conversations, against the strictest rules that real chat templates have."""

import random
from itertools import count

import pytest

from antiphon.conversation.items import Item
from antiphon.conversation.prompt import build_prompt
from antiphon.engines.llm.alternating import alternating
from antiphon.messages import Message, ToolCall


def any_conversation(chance):
    """Greetings, cut-off and empty replies, tools with late or no results, and items put in anywhere."""
    items, ids = [], map(str, count())
    for _ in range(chance.randrange(14)):
        role = chance.choice(["user", "user", "assistant", "assistant", "system", "call"])
        if role == "call":
            call = ToolCall(next(ids), "book", chance.choice(["{}", "{"]))
            added = [Message("assistant", "", (call,)), Message("tool", "Booked.", answers=call.id)]
        else:
            added = [Message(role, chance.choice(["", "Some words", "More words. " * 40]))]
        for message in added[: chance.choice([1, 2, 2])]:
            items.insert(
                chance.choice([len(items)] * 4 + [chance.randint(0, len(items))]), Item(next(ids), message)
            )
    return items


def check_strictly(messages):
    expected, unanswered = "user", []
    for message in messages[1:] if messages[0].role == "system" else messages:
        assert message.role == expected
        assert message.text or message.tool_calls
        assert all(call.is_well_formed for call in message.tool_calls)
        if message.role == "tool":
            assert message.answers == unanswered.pop(0)
        unanswered += [call.id for call in message.tool_calls]
        expected = "tool" if unanswered else "user" if message.role == "assistant" else "assistant"
    assert expected == "assistant"


@pytest.mark.parametrize("seed", range(10))
def test_any_history_becomes_a_prompt_that_a_strict_template_takes(seed):
    chance = random.Random(seed)
    for _ in range(200):
        budget, instructions = chance.choice([150, 600, 8000]), chance.choice(["", "Be brief."])
        messages = build_prompt(any_conversation(chance), instructions, budget).messages
        shaped = alternating(messages)
        check_strictly(shaped)
        assert all(any(message.text in kept.text for kept in shaped) for message in messages)


def test_a_plain_conversation_is_left_as_it_is():
    messages = [
        Message("system", "Be brief."),
        Message("user", "Hi"),
        Message("assistant", "Hello."),
        Message("user", "Bye"),
    ]
    assert alternating(messages) == messages
