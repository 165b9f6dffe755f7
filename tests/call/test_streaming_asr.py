"""Whole calls with an ASR that streams, as a user would write one."""

import asyncio
import random
from dataclasses import replace

import numpy as np
import pytest

from antiphon import Transcript, events
from antiphon.engines.asr.live import LiveAsr
from antiphon.engines.capabilities import Capabilities
from antiphon.errors import EngineError
from tests.support.caller import call
from tests.support.fakes import FakeAsr, FakeLlm

pytestmark = pytest.mark.virtual

STORY = "This is one sentence of a story. " * 4


class Streaming:
    def __init__(self, finishes_s=0.05, has_interims=True, end_of_turn=None):
        self.ear = FakeAsr(delay=0)
        self.finishes_s, self.has_interims, self.end_of_turn = finishes_s, has_interims, end_of_turn
        self.fails = lambda: False
        self.running = 0

    async def stream(self, audio):
        pieces = []
        self.running += 1
        try:
            async for piece in audio:
                pieces.append(piece)
                if self.fails():
                    raise EngineError("asr: the connection dropped")
                if self.has_interims and len(pieces) < 100:
                    yield await self.ear.transcribe(np.concatenate(pieces))
            await asyncio.sleep(self.finishes_s)
            yield Transcript((await self.ear.transcribe(np.concatenate(pieces))).text, 1.0, self.end_of_turn)
        finally:
            self.running -= 1


def calling(engine, *overrides, **options):
    asr = LiveAsr(engine)
    asr.voice = engine.ear.voice
    return call(*overrides, asr=asr, asr_capabilities=Capabilities(streams=True), **options)


def span_of(trace, name):
    return next(span for span in trace["spans"] if span["name"] == name and not span["discarded"])


@pytest.mark.parametrize("seconds", [2, 30])
async def test_the_transcript_takes_no_longer_after_a_long_turn(seconds):
    async with calling(Streaming()) as caller:
        await caller.say("What time is it?", seconds)
        await caller.settle()
    (trace,) = caller.traces
    asr = span_of(trace, "asr")
    assert caller.transcripts == ["What time is it?"] and asr["end_ms"] - asr["start_ms"] == pytest.approx(
        50, abs=1
    )
    assert seconds < trace["metrics"]["billed_audio_s"] < seconds + 0.6


async def test_interim_words_that_sound_whole_start_the_draft_which_the_transcript_then_confirms():
    async with calling(Streaming(finishes_s=0.5)) as caller:
        await caller.say("What time is it?")
        await caller.settle()
    (trace,) = caller.traces
    assert span_of(trace, "llm")["start_ms"] < span_of(trace, "asr")["end_ms"] - 400
    assert (trace["metrics"]["drafts_discarded"], trace["stages"]["queue"]) == (0, 0)


async def test_a_draft_on_words_that_the_transcript_changes_is_never_heard():
    class Revising(Streaming):
        async def stream(self, audio):
            async for _ in audio:
                yield Transcript("What time is it?")
            await asyncio.sleep(0.4)
            yield Transcript("What type is it?")

    async with calling(Revising(), llm=FakeLlm(lambda messages: f"You said {messages[-1].text}")) as caller:
        await caller.say("anything")
        await caller.settle()
    assert (
        caller.traces[0]["reply"] == "You said What type is it?"
        and caller.traces[0]["metrics"]["drafts_discarded"] == 1
    )


async def test_the_engines_own_view_of_the_turns_end_moves_the_wait():
    async def wait_ms(score):
        async with calling(Streaming(end_of_turn=score)) as caller:
            await caller.say("tell me the time")
            await caller.settle()
        return caller.traces[0]["endpoint"]["wait_ms"]

    assert await wait_ms(0.99) < await wait_ms(None) < await wait_ms(0.01)


@pytest.mark.parametrize("has_interims", [True, False])
async def test_a_backchannel_is_let_pass_and_a_request_interrupts_with_all_its_words(has_interims):
    async with calling(Streaming(has_interims=has_interims), llm=FakeLlm(STORY, "Yes.")) as caller:
        caller.type("A story")
        await caller.hear_reply_for(1)
        await caller.say("okay", 0.3)
        await asyncio.sleep(2)
        ended = await caller.say("could you tell me about something else instead?", 3)
        await caller.settle()
    assert (caller.outcomes, caller.traces[0]["ignored"]) == (["interrupted", "completed"], ["okay"])
    assert caller.transcripts == ["could you tell me about something else instead?"]
    assert caller.time_of(events.ReplyEnded) < ended - 1


@pytest.mark.parametrize("seed", range(8))
async def test_no_word_is_lost_or_doubled_whatever_the_pauses_and_drops(seed):
    chance, engine = random.Random(seed), Streaming(finishes_s=random.Random(seed).uniform(0.02, 0.6))
    phrases = ["could you tell", "me about the", "time of a", "play please?"]
    async with calling(engine, "turn.min_wait_ms=1500") as caller:
        for phrase in phrases:
            drops = iter([False] * chance.randrange(30) + [True])
            engine.fails = lambda drops=drops: next(drops, False)
            await caller.say(phrase)
            await asyncio.sleep(chance.uniform(0, 0.9))
        await caller.settle()
    assert caller.transcripts == [" ".join(phrases)] and not engine.running


async def test_an_engine_that_stays_down_fails_the_turn_and_the_next_is_heard():
    async with calling(engine := Streaming()) as caller:
        engine.fails = lambda: True
        await caller.say("What time is it?")
        await caller.settle()
        engine.fails = lambda: False
        caller.session.configure(replace(caller.session.options, detects_turns=False))
        await caller.say("What time is it?")
        caller.session.commit()
        caller.session.reply()
        await caller.settle()
    assert (caller.outcomes, caller.transcripts) == (["failed", "completed"], ["What time is it?"])
