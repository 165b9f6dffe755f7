"""Whole calls in virtual time: what a sound over a reply does to it, and to history."""

import asyncio
import random
from dataclasses import replace

import numpy as np
import pytest

from antiphon import events
from antiphon.errors import ContextOverflowError, RequestError
from tests.support.caller import call
from tests.support.fakes import WORD_S, FakeAsr, FakeLlm, FakeTts

pytestmark = pytest.mark.virtual

STORY = " ".join(f"This is sentence number {n} here." for n in range(5)) + " Your code is XJ9."
MONTHS = "January February March April May June July August September October November December."


async def start_story(caller, seconds=2.0):
    await caller.say("Tell me a story.")
    await caller.hear_reply_for(seconds)


def silent_after(caller, start):
    """How long after `start` the loudspeaker fell silent."""
    loud = np.concatenate([[start], caller.audible(start), [np.inf]])
    return loud[np.flatnonzero(np.diff(loud) > 0.05)[0]] - start


@pytest.mark.parametrize("sound", ["Mm-hm.", "Okay, yeah.", "Yes.", ""])
async def test_an_acknowledgement_or_a_noise_only_pauses_the_reply(sound):
    async with call(llm=FakeLlm(STORY)) as caller:
        await start_story(caller)
        start, end = caller.now, await caller.say(sound, 0.4)
        await caller.settle()
    assert silent_after(caller, start) < 0.2
    assert caller.audible(end)[0] - end < 0.35
    assert len(caller.llm.prompts) == len(caller.seen(events.SpeechStarted)) == 1
    assert (caller.outcomes, caller.traces[0]["reply"]) == (["completed"], STORY)


async def test_a_reply_resumes_from_the_start_of_the_word_that_was_cut():
    async with call(llm=FakeLlm(STORY), tts=FakeTts(timings=True)) as caller:
        await start_story(caller)
        await caller.say("Mm-hm.")
        await caller.settle()
    resumed = caller.time_of(events.ReplyResumed)
    rest = sum(len(e.samples) for at, e in caller.log if at >= resumed and isinstance(e, events.ReplyAudio))
    words = rest / 24_000 / WORD_S
    assert words == pytest.approx(round(words), abs=0.01)
    assert sum(len(audio.samples) for audio in caller.seen(events.ReplyAudio)) > 34 * WORD_S * 24_000


@pytest.mark.parametrize("gap", [0, 0.2, 0.5])
async def test_real_speech_interrupts_with_its_first_word_intact(gap):
    async with call(llm=FakeLlm(STORY, "Sure.")) as caller:
        await start_story(caller)
        await caller.say("Yeah,")
        await asyncio.sleep(gap)
        await caller.say("but not that one.")
        await caller.settle()
    assert caller.outcomes == ["interrupted", "completed"]
    assert caller.llm.last_prompt[-1] == ("user", "Yeah, but not that one.")


@pytest.mark.parametrize("words", ["Stop.", "Wait!", "Okay, hold on."])
async def test_a_bare_stop_gets_silence_over_a_reply_and_an_answer_otherwise(words):
    async with call(llm=FakeLlm(STORY, "Stop what?")) as caller:
        await start_story(caller)
        end = await caller.say(words)
        await asyncio.sleep(4)
        assert not len(caller.audible(end))
        assert len(caller.llm.prompts) == 1
        await caller.say(words)
        await caller.settle()
    assert caller.outcomes == ["interrupted", "silenced", "completed"]


async def test_stop_followed_by_a_request_is_answered():
    async with call(llm=FakeLlm(STORY, "Done.")) as caller:
        await start_story(caller)
        await caller.say("Stop")
        await asyncio.sleep(0.3)
        await caller.say("the timer.")
        await caller.settle()
    assert caller.llm.last_prompt[-1] == ("user", "Stop the timer.")


@pytest.mark.parametrize("after_s", [0.8, 2.0])
async def test_yes_after_a_question_is_an_answer(after_s):
    async with call(
        llm=FakeLlm("Shall I book it? There are only a few seats left on that train.", "Done.")
    ) as caller:
        await start_story(caller, after_s)
        await caller.say("Yes.")
        await caller.settle()
    assert caller.llm.last_prompt[-1] == ("user", "Yes.")


async def test_word_lists_can_be_replaced():
    async with call("turn.words.en.acknowledgements=aye, righto", llm=FakeLlm(STORY)) as caller:
        await start_story(caller)
        await caller.say("Aye.")
        await caller.settle()
    assert caller.outcomes == ["completed"]


async def test_a_cough_after_the_endpoint_does_not_lose_the_answer():
    async with call(llm=FakeLlm(first_token=0.6)) as caller:
        await caller.say("What time is it?")
        await caller.until(events.TurnCommitted)
        await asyncio.sleep(0.2)
        await caller.say("", 0.3)
        await caller.settle()
    assert (caller.outcomes, len(caller.llm.prompts)) == (["completed"], 1)


@pytest.mark.parametrize("asr_delay", [0.15, 5])
async def test_no_sound_keeps_a_reply_paused_for_long(asr_delay):
    async with call(llm=FakeLlm(STORY)) as caller:
        await start_story(caller)
        caller.asr.delay = asr_delay
        await caller.say("", 4)
        await caller.settle()
    assert caller.time_of(events.ReplyResumed) - caller.time_of(events.ReplyPaused) <= 1.5
    assert caller.outcomes == ["completed"]


async def test_after_repeated_false_pauses_the_reply_plays_on_but_can_still_be_stopped():
    async with call(llm=FakeLlm(STORY * 2)) as caller:
        await start_story(caller)
        for _ in range(6):
            await caller.say("", 0.3)
            await asyncio.sleep(1.2)
        await caller.say("Stop.")
        await caller.settle()
    assert len(caller.seen(events.ReplyPaused)) == 3
    assert caller.outcomes == ["interrupted", "silenced"]


async def test_an_interruption_aborts_the_engines_and_no_old_audio_follows():
    llm = FakeLlm("Here is one more sentence. " * 40, "New answer.", per_token=0.15)
    async with call(llm=llm) as caller:
        await start_story(caller)
        speaking = asyncio.create_task(caller.say("Tell me something else instead, please.", 2))
        await caller.until(events.ReplyEnded)
        assert (llm.running, llm.aborted, caller.tts.running) == (0, 1, 0)
        await speaking
        await caller.settle()
    old, ended = caller.seen(events.ItemStarted)[0].item_id, caller.time_of(events.ReplyEnded)
    assert not [e for at, e in caller.log if at > ended and getattr(e, "item_id", None) == old]
    assert caller.traces[1]["reply"] == "New answer."


@pytest.mark.parametrize("during", ["asr", "first token", "first audio"])
async def test_a_cancelled_reply_is_never_heard(during):
    async with call(asr=FakeAsr(1), llm=FakeLlm(first_token=1), tts=FakeTts(1)) as caller:
        await caller.say("What time is it?")
        await asyncio.sleep({"asr": 0.6, "first token": 1.6, "first audio": 2.7}[during])
        caller.session.cancel()
        await caller.settle()
        assert not caller.seen(events.ReplyAudio)
        await caller.say("Who won?")
        await caller.settle()
    assert caller.outcomes == ["cancelled", "completed"]


async def test_a_stock_clients_cancel_after_an_interruption_spares_the_new_turn():
    async with call(llm=FakeLlm(STORY, "Fine.")) as caller:
        await start_story(caller)
        await caller.say("No.")
        await caller.until(events.SpeechStarted, 2)
        caller.session.cancel()
        await caller.settle()
    assert caller.outcomes == ["interrupted", "completed"]


async def test_a_hundred_cancels_at_random_offsets_leave_the_call_working():
    chance = random.Random(1)
    async with call(llm=FakeLlm(STORY)) as caller:
        for _ in range(100):
            caller.type("Again")
            await caller.hear_reply_for(chance.uniform(0, 0.8))
            caller.session.cancel()
            await asyncio.sleep(0)
        caller.type("Again")
        await caller.settle()
    assert caller.outcomes == ["cancelled"] * 100 + ["completed"]
    assert caller.traces[-1]["reply"] == STORY


async def test_switching_to_push_to_talk_during_a_sound_still_settles_it():
    async with call("asr.partials=false", llm=FakeLlm(STORY)) as caller:
        await start_story(caller)
        sound = asyncio.create_task(caller.say("Mm-hm.", 0.4))
        await caller.until(events.ReplyPaused)
        caller.session.configure(replace(caller.session.options, detects_turns=False))
        await sound
        await caller.settle()
    assert (caller.outcomes, caller.asr.requests) == (["completed"], 2)


async def test_typing_interrupts_a_reply_but_asking_twice_is_refused():
    async with call(llm=FakeLlm(STORY, "Fine.")) as caller:
        await start_story(caller)
        with pytest.raises(RequestError, match="in progress"):
            caller.session.reply()
        caller.type("Something else")
        await caller.settle()
    assert caller.outcomes == ["interrupted", "completed"]


async def test_the_lead_adapts_to_a_slow_and_jittery_network():
    chance = random.Random(2)
    async with call(llm=FakeLlm(STORY, "Fine.")) as caller:
        caller.delay_packets(lambda: 0.15 + chance.uniform(-0.08, 0.08))
        await start_story(caller, 5)
        start = caller.now
        await caller.say("Tell me something else.")
        await caller.settle()
    words_heard = (start + silent_after(caller, start) - caller.audible()[0]) / WORD_S
    assert not caller.gaps
    assert len(caller.llm.last_prompt[1][1].split()) == pytest.approx(words_heard, abs=1.3)


async def test_history_ends_where_playback_did_however_fast_the_voice():
    async with call(llm=FakeLlm(STORY, "Fine."), tts=FakeTts(0.01, timings=True)) as caller:
        await start_story(caller, 9.1 * WORD_S)
        await caller.say("Who won?")
        await caller.settle()
    assert caller.llm.last_prompt[1] == ("assistant", "This is sentence number 0 here. This is sentence")
    assert not caller.traces[0]["metrics"]["heard_is_estimate"]


async def test_without_word_timings_history_is_an_estimate_and_says_so():
    async with call(llm=FakeLlm(MONTHS, "Fine.")) as caller:
        await start_story(caller, 5 * WORD_S)
        await caller.say("Who won?")
        await caller.settle()
    assert caller.llm.last_prompt[1][1].split()[-1] in ("April", "May", "June")
    assert caller.traces[0]["metrics"]["heard_is_estimate"]


async def test_a_clients_truncate_can_only_shorten_history():
    async with call(llm=FakeLlm(STORY, "Fine."), tts=FakeTts(timings=True)) as caller:
        await start_story(caller, 3)
        item_id = caller.playing
        for audio_end_ms in (950, 2000):
            caller.session.truncate(item_id, audio_end_ms)
        with pytest.raises(RequestError, match="has only"):
            caller.session.truncate(item_id, 60_000)
        caller.type("Go on")
        await caller.settle()
    assert caller.llm.last_prompt[1] == ("assistant", "This is sentence")


async def test_a_turn_longer_than_the_context_is_shortened_with_a_notice():
    async with call() as caller:
        for text in ("First " + "filler " * 5000 + "last?", "Who won?"):
            caller.type(text)
            await caller.settle()
    shortened = caller.llm.prompts[0][-1].text
    assert shortened.startswith("First") and shortened.endswith("last?") and "left out" in shortened
    assert caller.traces[0]["metrics"]["prompt_shortened"]
    assert caller.outcomes == ["completed", "completed"]


async def test_a_model_with_a_smaller_context_than_configured_gets_a_shorter_prompt():
    def reply(messages):
        return [ContextOverflowError("too long")] if sum(len(m.text) for m in messages) > 1500 else "Yes."

    async with call(llm=FakeLlm(reply)) as caller:
        for _ in range(12):
            caller.type("word " * 60)
            await caller.settle()
    assert caller.outcomes == ["completed"] * 12
    assert len(caller.llm.prompts) <= 15  # a refusal trims history, so most turns meet none
