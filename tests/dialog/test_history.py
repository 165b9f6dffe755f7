import random

from antiphon.dialog.history import History, Item
from antiphon.dialog.prompt import estimate_tokens
from antiphon.messages import Message, ToolCall


def test_two_hundred_turns_with_tools_always_fit_and_keep_whole_pairs():
    chance, history = random.Random(0), History(budget=1792)
    previous, rewrites = (), 0
    for turn in range(200):
        history.add(f"u{turn}", Item(Message("user", "word " * chance.randrange(3, 40))))
        if chance.random() < 0.3:
            history.add(
                f"c{turn}", Item(Message("assistant", "", (ToolCall(f"call{turn}", "look", '{"a": 1}'),)))
            )
            history.add(f"t{turn}", Item(Message("tool", "result " * 30, answers=f"call{turn}")))
        messages = history.prompt("Be brief.").messages
        assert [message.role for message in messages[:2]] == ["system", "user"]
        assert sum(map(estimate_tokens, messages)) <= 1792
        calls = [call.id for message in messages for call in message.tool_calls]
        assert calls == [message.answers for message in messages if message.role == "tool"]
        rewrites += messages[: len(previous)] != previous
        previous = messages
        history.add(f"a{turn}", Item(Message("assistant", "reply " * chance.randrange(3, 40))))
    assert 0 < rewrites < 30  # the other prompts extend the one before, so a prefix cache works


def test_adjacent_user_items_merge_in_the_prompt_and_unheard_replies_are_left_out():
    history = History(500)
    history.add("1", Item(Message("user", "Find a train")))
    history.add("2", Item(Message("assistant", "")))
    assert history.prompt("", draft_for="to Leeds").messages == (Message("user", "Find a train to Leeds"),)
    assert history.unanswered == "Find a train"


def test_the_estimate_allows_for_digits_and_other_scripts():
    assert estimate_tokens(Message("user", "1234567890" * 10)) > 100
    assert estimate_tokens(Message("user", "年假怎么申请" * 20)) > 120


def test_long_instructions_do_not_squeeze_out_the_user():
    history = History(1792)
    assert history.prompt("Rule. " * 2000, draft_for="Hello?").messages[-1] == Message("user", "Hello?")
