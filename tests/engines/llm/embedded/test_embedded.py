import asyncio
import contextlib
import random

import pytest

from antiphon.engines.llm.embedded import engine as embedded
from antiphon.engines.llm.embedded import slots
from antiphon.engines.llm.embedded.decoder import Decoder
from antiphon.engines.llm.embedded.engine import EmbeddedLlm
from antiphon.engines.llm.embedded.fetch import fetch_llm
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.engines.runtime.store import ModelStore
from antiphon.errors import ContextOverflowError, EngineError
from antiphon.messages import Message
from antiphon.settings import LlmSettings
from tests.support.tiny_llm import write_llama

SYSTEM = Message("system", "Answer in a few plain words, and never use lists.")
SYSTEM_TOKENS = len(SYSTEM.text) + len("<system\n>\n")
OPENING_TOKENS = len(">\n<assistant\n")


def chat(*texts):
    return [SYSTEM, *(Message("assistant" if at % 2 else "user", text) for at, text in enumerate(texts))]


async def ask(llm, messages):
    with working_on(Job()) as job:
        return "".join([text async for text in llm.stream(messages)]), job.notes


def unread(notes):
    return notes["prompt_tokens"] - notes["cached_tokens"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("llm")
    return fetch_llm(LlmSettings(model=str(write_llama(root / "tiny"))), ModelStore(root / "store"))


@pytest.fixture
def load(folder, scheduler):
    return lambda **settings: EmbeddedLlm(folder, LlmSettings(**{"max_tokens": 12} | settings), scheduler)


@pytest.fixture
def steps(monkeypatch):
    """The cache and the number of tokens of every step that is run."""
    seen, run = [], Decoder._run

    def spy(self, cache, tokens, wanted):
        seen.append((cache, len(tokens)))
        return run(self, cache, tokens, wanted)

    monkeypatch.setattr(Decoder, "_run", spy)
    return seen


async def test_a_reply_stops_at_max_tokens_and_reports_its_counts(load):
    reply, notes = await ask(load(), chat("Hi"))
    prompt_tokens = SYSTEM_TOKENS + len("<user\nHi") + OPENING_TOKENS
    assert len(reply) == 12
    assert notes.pop("queued_ms") >= 0
    assert notes == {"prompt_tokens": prompt_tokens, "cached_tokens": 0, "output_tokens": 12}


async def test_a_temperature_varies_the_reply_and_zero_does_not(load):
    for llm, varies in (load(), False), (load(temperature=1), True):
        replies = {(await ask(llm, chat("Hi")))[0] for _ in range(4)}
        assert (len(replies) > 1) == varies


async def test_the_next_turn_reads_only_what_is_new(load):
    llm = load()
    reply, first = await ask(llm, chat("Hi"))
    _, second = await ask(llm, chat("Hi", reply, "And then?"))
    assert second["cached_tokens"] == first["prompt_tokens"] + len(reply) - 1


async def test_a_new_call_gets_the_system_prompt_free_and_leaves_the_other_call_its_history(load):
    llm = load()
    await ask(llm, chat("One", "Two", "Three"))
    assert (await ask(llm, chat("Hello")))[1]["cached_tokens"] >= SYSTEM_TOKENS
    assert unread((await ask(llm, chat("One", "Two", "Three")))[1]) == 1


async def test_a_prompt_is_read_in_small_steps_and_a_reply_only_as_it_is_pulled(load, steps):
    async with contextlib.aclosing(load().stream(chat("word " * 40))) as stream:
        await anext(stream)
        await asyncio.sleep(0.02)
    sizes = [size for _, size in steps]
    assert max(sizes) <= embedded.STEP_TOKENS
    assert sum(sizes) == SYSTEM_TOKENS + len("<user\n") + 200 + OPENING_TOKENS


@pytest.mark.parametrize("after_steps", [2, 9, 14])
async def test_a_reply_restarted_while_it_is_still_being_cancelled_keeps_its_slot(load, steps, after_steps):
    llm, history = load(), ("word " * 20, "Yes.")
    first = asyncio.create_task(ask(llm, chat(*history, "Find me a train")))
    while len(steps) < after_steps:  # noqa: ASYNC110
        await asyncio.sleep(0)
    first.cancel()
    reply, notes = await ask(llm, chat(*history, "Find me a train to Leeds"))
    assert len({cache for cache, _ in steps}) == 1
    assert notes["cached_tokens"] >= min(after_steps, 8) * embedded.STEP_TOKENS
    assert reply == (await ask(load(), chat(*history, "Find me a train to Leeds")))[0]


async def test_a_prefill_leaves_the_reply_only_the_newest_words(load):
    llm = load()
    await llm.prefill(chat("Hi", "Hello."))
    assert unread((await ask(llm, chat("Hi", "Hello.", "Why?")))[1]) == len("Why?") + OPENING_TOKENS
    await llm.prefill(chat("Hi", "Hello.", "Find me"))
    assert unread((await ask(llm, chat("Hi", "Hello.", "Find me one")))[1]) == len(" one") + OPENING_TOKENS
    await llm.prefill(chat("Hi", "Hello.", "Stop"))
    assert unread((await ask(llm, chat("Hi", "Hello.", "Stop")))[1]) == 1


async def test_a_reply_takes_over_from_a_prefill(load, steps):
    llm = load()
    prefill = asyncio.create_task(llm.prefill(chat("word " * 150)))
    while not steps:  # noqa: ASYNC110
        await asyncio.sleep(0)
    await ask(llm, chat("Hi"))
    await prefill
    assert len({cache for cache, _ in steps}) == 1
    assert sum(size for _, size in steps) < 750


async def test_a_stream_that_nobody_reads_does_not_hold_up_the_next(load):
    llm = load()
    async with contextlib.aclosing(llm.stream(chat("Hi"))) as paused:
        start = await anext(paused)
        reply, notes = await ask(llm, chat("Hi"))
        assert unread(notes) == 1
        assert start + "".join([text async for text in paused]) == reply


async def test_an_abandoned_slot_is_recycled_before_more_memory_is_taken(load, steps, monkeypatch):
    monkeypatch.setattr(slots, "ABANDONED_AFTER_S", -1)
    llm = load()
    for opening in "abc":
        await ask(llm, chat(opening, "Yes.", "More"))
    assert len({cache for cache, _ in steps}) == 1


@pytest.mark.parametrize("seed", range(3))
async def test_no_mix_of_calls_and_cancellations_changes_a_reply(load, steps, seed):
    llm, dice, answered = load(), random.Random(seed), []

    async def call():
        texts = []
        for _ in range(3):
            texts.append(" ".join(dice.choices(["lamp", "train", "café"], k=dice.randint(1, 9))))
            guess = chat(*texts[:-1], texts[-1][: dice.randint(0, 20)])
            early = asyncio.create_task(dice.choice([llm.prefill, lambda guess: ask(llm, guess)])(guess))
            await asyncio.sleep(dice.random() / 100)
            early.cancel()
            reply, _ = await ask(llm, chat(*texts))
            answered.append((chat(*texts), reply))
            texts.append(reply[: dice.randint(1, 12)])

    await asyncio.gather(*(call() for _ in range(embedded.SLOTS + 2)))
    assert len({cache for cache, _ in steps}) <= embedded.SLOTS
    for messages, reply in answered:
        assert reply == (await ask(load(), messages))[0]


async def test_a_prompt_that_leaves_no_room_for_a_reply_is_refused_and_the_next_one_works(load):
    llm = load(context_tokens=256)
    longest = "x" * (256 - 12 - SYSTEM_TOKENS - len("<user\n") - OPENING_TOKENS)
    with pytest.raises(ContextOverflowError, match=r"245 tokens.*llm\.context_tokens"):
        await ask(llm, chat(longest + "x"))
    assert len((await ask(llm, chat(longest)))[0]) == 12


async def test_a_failed_step_is_an_engine_error_and_frees_its_slot(load, monkeypatch):
    llm = load()
    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "predict_along", lambda *_: 1 / 0)
        for _ in range(embedded.SLOTS + 1):
            with pytest.raises(EngineError, match="division by zero"):
                await ask(llm, chat("Hi"))
    assert (await ask(llm, chat("Hi")))[0]


async def test_a_model_that_loops_is_stopped(load, monkeypatch):
    monkeypatch.setattr(embedded, "choose", lambda *_, **__: 64)
    reply, notes = await ask(load(max_tokens=200), chat("Hi"))
    assert reply == "a" * 33
    assert notes["looped"]


@pytest.mark.models
async def test_the_default_model_answers_remembers_and_stops(scheduler):
    settings = LlmSettings()
    llm = EmbeddedLlm(fetch_llm(settings, ModelStore()), settings, scheduler)
    messages = [Message("system", settings.system_prompt), Message("user", "What is the capital of France?")]
    reply, notes = await ask(llm, messages)
    assert "Paris" in reply
    assert notes["output_tokens"] < 40
    reply, notes = await ask(llm, [*messages, Message("assistant", reply), Message("user", "And of Italy?")])
    assert "Rome" in reply
    assert unread(notes) < 20


async def test_side_work_shares_one_slot_and_leaves_the_rest_to_turns(load, steps):
    llm = load()

    async def side_work(number):
        with working_on(Job(lambda: Urgency.BACKGROUND)):
            return [text async for text in llm.stream([Message("user", f"{number} sum this up")])]

    await asyncio.gather(*map(side_work, range(6)))
    assert len({id(cache) for cache, _ in steps}) == 1
