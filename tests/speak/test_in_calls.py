"""Voices and writers that misbehave during a call."""

import asyncio
import itertools

import pytest

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, silence
from antiphon.engines.protocols import Speech, WordEnd
from antiphon.speak.synthesis.cache import PhraseCache
from tests.speak.voices import ScriptedVoice, length_s, tone
from tests.support.caller import call
from tests.support.fakes import FakeLlm

pytestmark = pytest.mark.virtual

NO_CACHE = "speech.cache_mb=0"  # so that every reply reaches the voice


async def ask(caller):
    caller.type("Go on.")
    await caller.settle()
    return caller.traces[-1]


def notes(trace, name):
    return [span["notes"] for span in trace["spans"] if span["name"] == name]


async def test_an_endless_voice_is_cut_off_and_the_call_goes_on():
    voice = ScriptedVoice(lambda text: itertools.cycle([tone(0.2), 0.05]))
    async with call(
        NO_CACHE, tts=voice, llm=FakeLlm("This sentence has just six words."), microphone=False
    ) as caller:
        trace = await ask(caller)
        assert [span.get("capped") for span in notes(trace, "synthesis")] == [True]
        assert caller.now < 13 and not voice.running
        voice.script = ScriptedVoice().script
        assert "capped" not in notes(await ask(caller), "synthesis")[0]
        assert caller.outcomes == ["completed"] * 2


async def test_a_writer_that_slows_to_a_crawl_is_spoken_as_far_as_it_has_got():
    class Crawling:
        async def stream(self, messages, tools=()):
            yield "The next train leaves platform"
            for word in (" nine", " soon."):
                await asyncio.sleep(4)
                yield word

    voice = ScriptedVoice()
    async with call(NO_CACHE, tts=voice, llm=Crawling(), microphone=False) as caller:
        trace = await ask(caller)
        assert trace["first_audio_ms"] == pytest.approx(1600, abs=5)
        assert notes(trace, "chunk") == [{"flushed": True}]
        assert voice.texts[0] == "The next train leaves"
        assert " ".join(voice.texts) == trace["reply"] == "The next train leaves platform nine soon."
        assert (await ask(caller))["outcome"] == "completed"


async def test_a_voice_that_stalls_after_its_first_packet_is_given_a_lead_while_it_does():
    voice = ScriptedVoice(lambda text: [0.05, tone(0.08), 1, *[tone(0.2), 0.01] * 10])
    async with call(NO_CACHE, tts=voice, microphone=False) as caller:
        first, second = await ask(caller), await ask(caller)
        assert first["metrics"]["underruns"] == len(caller.gaps) == 1
        assert first["metrics"]["underrun_ms"] == pytest.approx(caller.gaps[0] * 1000, abs=5)
        assert second["metrics"]["underruns"] == 0
        assert notes(second, "tts") == [{"cushion_ms": 920}]
        voice.script = lambda text: [0.05, *[tone(0.2), 0.01] * 10]
        _, recovered = await ask(caller), await ask(caller)
        assert recovered["first_audio_ms"] == pytest.approx(first["first_audio_ms"], abs=1)


async def test_a_voice_slower_than_speech_pauses_a_few_times_instead_of_stuttering():
    voice = ScriptedVoice(lambda text: [tone(0.04), 0.06] * 100)
    async with call(NO_CACHE, tts=voice, microphone=False) as caller:
        assert 1 <= (await ask(caller))["metrics"]["underruns"] <= 8


async def test_leading_silence_costs_no_wait_and_moves_no_word():
    def padded(text):
        words = tuple(WordEnd(4 * n - 1, 0.6 + 0.3 * n) for n in range(1, 5))
        return [0.1, Speech(silence(CALL_RATE * 6 // 10), CALL_RATE, words), tone(length_s(text))]

    async with call(tts=ScriptedVoice(padded), llm=FakeLlm("red cat dog sun"), microphone=False) as caller:
        caller.type("Go on.")
        await caller.hear_reply_for(0.7)
        caller.session.cancel()
        await caller.until(events.TurnTraced)
        assert caller.traces[0]["reply"] == "red cat"
        assert caller.traces[0]["stages"].get("playout", 0) < 5


async def test_a_cached_phrase_starts_at_once_and_the_trace_says_so():
    async with call(tts=PhraseCache(ScriptedVoice(), 10**6), microphone=False) as caller:
        first, second = await ask(caller), await ask(caller)
        assert "cached" not in notes(first, "synthesis")[0]
        assert notes(second, "synthesis")[0]["cached"] is True
        assert second["metrics"]["tts_first_packet_ms"] == 0
