"""Seeded random callers against whole sessions, for the invariants that involve audio and history."""

import asyncio
import random
from contextlib import suppress
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from antiphon import events
from antiphon.audio.pcm import CALL_RATE
from antiphon.errors import RequestError
from tests.support.caller import call
from tests.support.fakes import WORD_S, FakeAsr, FakeLlm, FakeTts

pytestmark = pytest.mark.virtual

REPLY = "One two six ten red. Big cat dog sun? Map pen cup hat box."


async def behave_at_random(caller, chance):
    session = caller.session
    requests = [
        lambda: caller.type("Hello"),
        session.cancel,
        session.commit,
        session.clear,
        session.reply,
        lambda: session.truncate(caller.playing, chance.randrange(1500)),
        lambda: session.configure(replace(session.options, detects_turns=chance.random() < 0.8)),
        lambda: session.configure(replace(session.options, auto_reply=chance.random() < 0.8)),
    ]
    for _ in range(14):
        if chance.random() < 0.35:
            with suppress(RequestError):
                chance.choice(requests)()
        else:
            text = chance.choice(["", "Okay.", "Stop.", "Who won?", "I want the"])
            caller.start_playing(caller.asr.voice(text, chance.uniform(0.2, 1)))
        await asyncio.sleep(chance.choice([0, 0.1, 0.5, 1, 2.5]) * chance.uniform(0.5, 1.5))
    await asyncio.sleep(1)
    session.configure(replace(session.options, detects_turns=True))
    await caller.settle()


def no_stale_audio_and_one_ending_for_each_reply(caller):
    live = None
    for _, event in caller.log:
        if isinstance(event, events.ItemStarted):
            assert live is None
            live = event.item_id
        elif isinstance(event, events.ReplyAudio | events.ReplyText | events.ItemEnded):
            assert event.item_id == live
            live = None if isinstance(event, events.ItemEnded) else live
    assert live is None


def no_unheard_word_in_history(caller):
    heard = {ended.item_id: ended.heard for ended in caller.seen(events.ItemEnded)}
    for item_id, text in heard.items():
        sent = sum(len(audio.samples) for audio in caller.seen(events.ReplyAudio) if audio.item_id == item_id)
        assert len(text.split()) * WORD_S <= sent / CALL_RATE + 1e-6
    for message in (message for prompt in caller.llm.prompts for message in prompt):
        assert message.role != "assistant" or any(text.startswith(message.text) for text in heard.values())


def one_record_for_each_turn_and_its_stages_sum(caller):
    assert sorted(trace["turn"] for trace in caller.traces) == list(range(1, len(caller.traces) + 1))
    for trace in caller.traces:
        assert sum(trace["stages"].values()) == pytest.approx(trace["first_audio_ms"] or 0)
        assert min(trace["stages"].values(), default=0) >= 0


@pytest.mark.parametrize("seed", range(25))
async def test_a_random_call_keeps_every_invariant(seed):
    chance = random.Random(seed)
    asr, tts = FakeAsr(chance.choice([0.05, 0.3, 1.5])), FakeTts(chance.choice([0.05, 0.5]), timings=True)
    with capture_logs() as logs:
        async with call("turn.echo_guard=false", asr=asr, llm=FakeLlm(REPLY), tts=tts) as caller:
            await behave_at_random(caller, chance)
    assert [entry for entry in logs if entry["log_level"] == "error"] == []
    no_stale_audio_and_one_ending_for_each_reply(caller)
    no_unheard_word_in_history(caller)
    one_record_for_each_turn_and_its_stages_sum(caller)
    assert (caller.llm.running, caller.tts.running) == (0, 0)
