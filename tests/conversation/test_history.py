import random

from antiphon.conversation.history import History
from antiphon.conversation.items import estimate_tokens
from antiphon.conversation.prompt import build_prompt
from antiphon.messages import Message, ToolCall


def add(history, item_id, message):
    history.add_tool_message(item_id, message, hidden=False)


def has(history, item_id):
    return any(item.id == item_id for item in history.snapshot())


def next_prompt(history, instructions, budget, **options):
    """As a reply that passes the gate would."""
    prompt = build_prompt(history.snapshot(), instructions, budget, **options)
    history.trim(prompt.dropped)
    return prompt


def test_two_hundred_turns_with_tools_always_fit_and_keep_whole_pairs():
    chance, history = random.Random(0), History()
    previous, rewrites = (), 0
    for turn in range(200):
        add(history, f"u{turn}", Message("user", "word " * chance.randrange(3, 40)))
        if chance.random() < 0.3:
            add(history, f"c{turn}", Message("assistant", "", (ToolCall(f"call{turn}", "look", '{"a": 1}'),)))
            add(history, f"t{turn}", Message("tool", "result " * 30, answers=f"call{turn}"))
        messages = next_prompt(history, "Be brief.", 1792).messages
        assert [message.role for message in messages[:2]] == ["system", "user"]
        assert sum(map(estimate_tokens, messages)) <= 1792
        calls = [call.id for message in messages for call in message.tool_calls]
        assert calls == [message.answers for message in messages if message.role == "tool"]
        rewrites += messages[: len(previous)] != previous
        previous = messages
        add(history, f"a{turn}", Message("assistant", "reply " * chance.randrange(3, 40)))
    assert 0 < rewrites < 30  # the other prompts extend the one before, so a prefix cache works


def test_adjacent_user_items_merge_in_the_prompt_and_unheard_replies_are_left_out():
    history = History()
    add(history, "1", Message("user", "Find a train"))
    add(history, "2", Message("assistant", ""))
    assert next_prompt(history, "", 500, draft_for="to Leeds").messages == (
        Message("user", "Find a train to Leeds"),
    )
    assert history.unanswered == "Find a train"


def test_the_estimate_allows_for_digits_and_other_scripts():
    assert estimate_tokens(Message("user", "1234567890" * 10)) > 100
    assert estimate_tokens(Message("user", "年假怎么申请" * 20)) > 120


def test_long_instructions_do_not_squeeze_out_the_user():
    history = History()
    assert next_prompt(history, "Rule. " * 2000, 1792, draft_for="Hello?").messages[-1] == Message(
        "user", "Hello?"
    )


def test_any_order_of_calls_and_results_gives_paired_prompts_that_fit():
    for seed in range(60):
        chance, history, waiting = random.Random(seed), History(), []
        for number in map(str, range(60)):
            kind = chance.choice(
                ["user", "assistant", "system", "call", "call", "result", "result", "delete"]
            )
            if kind == "call":
                waiting.append(number)
                add(history, number, Message("assistant", "", (ToolCall(number, "look", "{}"),)))
            elif kind == "result" and waiting:
                answers = waiting.pop(chance.randrange(len(waiting)))
                add(history, number, Message("tool", "x" * chance.choice([0, 9, 900]), answers=answers))
                if history.call(answers):
                    assert answers in [
                        message.answers for message in next_prompt(history, "", 600).messages
                    ], seed
            elif kind == "delete" and has(history, victim := str(chance.randrange(60))):
                history.delete(victim)
            elif kind in ("user", "assistant", "system"):
                add(history, number, Message(kind, "word " * chance.randrange(40)))
            expected = []
            for message in next_prompt(history, "Be brief.", 600).messages:
                assert message.answers == (expected.pop(0) if expected else None), seed
                expected += [call.id for call in message.tool_calls]
            assert not expected, seed


def test_several_long_results_share_the_room():
    history = History()
    add(history, "u", Message("user", "Compare them"))
    add(history, "c", Message("assistant", "", tuple(ToolCall(name, "read", "{}") for name in "abc")))
    for name in "abc":
        add(history, f"r{name}", Message("tool", "text " * 2000, answers=name))
    messages = next_prompt(history, "", 1000, reserved=200).messages
    assert messages[0].text == "Compare them" and 600 < sum(map(estimate_tokens, messages)) <= 800


def test_a_conversation_forgets_its_oldest_items_rather_than_grow_without_bound():
    for text, kept in (("Hi", 1000), ("x" * 99_000, 9)):
        history = History()
        for number in range(kept + 5):
            add(history, str(number), Message("user", text))
        assert [number for number in range(kept + 5) if not has(history, str(number))] == [0, 1, 2, 3, 4]
