"""Calls in echoing and noisy rooms, with the real detector, recogniser and voice, in virtual time."""

import asyncio

import numpy as np
import pytest

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, silence
from antiphon.engines.asr.whisper.engine import WhisperAsr
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.runtime.store import ModelStore
from antiphon.listen.vad.silero import Silero
from antiphon.settings import AsrSettings
from antiphon_app.simulate.asking import synthesise
from antiphon_app.simulate.microphone import FRAME
from tests.support.caller import call
from tests.support.fakes import FakeAsr, FakeLlm
from tests.support.real_models import InlineScheduler, steady_voice
from tests.support.recordings import recordings

pytestmark = [pytest.mark.virtual, pytest.mark.models]

ANSWER = "Open the staff portal first, then pick your dates and send the request to your manager."
INTERRUPTION = "What time does the shop close?"


@pytest.fixture(scope="module")
def real_call():
    asr = WhisperAsr(fetch_whisper(AsrSettings(), ModelStore()), AsrSettings(), InlineScheduler(0.08))
    tts, silero = steady_voice(InlineScheduler(0.01)), Silero()
    return lambda asr=asr: call(asr=asr, tts=tts, llm=FakeLlm(ANSWER), speech_probability=silero.stream)


@pytest.fixture(scope="module")
def user():
    tts = steady_voice(InlineScheduler(0), voice="en_US-john-medium")
    return lambda text: synthesise(tts, text)


def leak(caller, late_s, during=lambda played_s: True):
    """The loudspeaker, 12 dB down and with one reflection, reaches the microphone while `during` holds."""

    def echo(at):
        at -= round(late_s * CALL_RATE)
        if (
            at < 200
            or not caller.seen(events.ReplyStarted)
            or not during(at / CALL_RATE - caller.time_of(events.ReplyStarted, -1))
        ):
            return silence(FRAME)
        return 0.25 * caller.played(at, FRAME) + 0.1 * caller.played(at - 170, FRAME)

    caller.microphone.room = echo


async def hear_a_reply(caller):
    caller.type("How do I apply for leave?")
    await caller.settle()
    await asyncio.sleep(2)


async def test_a_reply_is_not_disturbed_by_its_echo_and_can_still_be_interrupted(real_call, user):
    async with real_call() as caller:
        leak(caller, 0.08)
        await hear_a_reply(caller)
        assert not caller.seen(events.ReplyPaused)
        caller.type("Again, please.")
        await caller.hear_reply_for(1.5)
        await caller.play(await user(INTERRUPTION))
        await caller.until(events.FinalTranscript)
    assert caller.outcomes[:2] == ["completed", "interrupted"]
    assert "shop" in caller.transcripts[0]


@pytest.mark.parametrize("late_s", [0.04, 0.08, 0.2])
async def test_the_onset_of_a_first_echo_is_not_given_to_the_recogniser_to_guess_at(real_call, late_s):
    asr = FakeAsr()
    async with real_call(asr) as caller:
        leak(caller, late_s)
        await hear_a_reply(caller)
    assert asr.requests == 0
    assert caller.outcomes == ["completed"]


async def test_only_the_last_phrase_coming_back_late_opens_no_turn(real_call):
    async with real_call() as caller:
        await hear_a_reply(caller)
        length_s = caller.time_of(events.ReplyEnded) - caller.time_of(events.ReplyStarted)
        leak(caller, 0.25, lambda played_s: played_s > length_s - 1.5)
        await hear_a_reply(caller)
    assert caller.outcomes == ["completed", "completed"]
    assert not caller.seen(events.SpeechStarted)


async def test_a_leak_at_the_start_of_each_reply_neither_stutters_nor_deafens(real_call, user):
    async with real_call() as caller:
        caller.llm.first_token = caller.llm.per_token = 0
        leak(caller, 0.08, lambda played_s: played_s < 0.2)
        for _ in range(2):
            await hear_a_reply(caller)
        assert not caller.seen(events.ReplyPaused)
        caller.type("Again, please.")
        await caller.hear_reply_for(0.4)
        await caller.play(await user(INTERRUPTION))
        await caller.until(events.FinalTranscript)
    assert caller.outcomes[:3] == ["completed", "completed", "interrupted"]


async def test_without_an_echo_path_the_user_may_repeat_the_assistants_words(real_call, user):
    async with real_call() as caller:
        caller.type("How do I apply for leave?")
        await caller.hear_reply_for(3.5)
        await caller.play(await user("Pick your dates?"))
        await caller.until(events.FinalTranscript)
    assert caller.outcomes[0] == "interrupted"


@pytest.mark.parametrize(("background", "below_db"), [("cafe", 10), ("talker", 15)])
async def test_a_background_neither_keeps_a_turn_open_nor_ends_the_reply(
    background, below_db, real_call, user
):
    question = await user(INTERRUPTION)
    async with real_call() as caller:
        if background == "cafe":
            noise = next(clip for row, clip in recordings("background", CALL_RATE) if row["kind"] == "cafe")
        else:
            noise = await synthesise(
                caller.tts, "In other news, heavy rain is expected across the north tonight"
            )
        gain = question.std() / noise.std() / 10 ** (below_db / 20)
        caller.start_playing(np.resize(noise, 60 * CALL_RATE) * gain)
        await asyncio.sleep(1.5)
        end = await caller.play(question)
        await caller.until(events.ReplyEnded)
    assert caller.seen(events.ReplyEnded)[0].heard == ANSWER
    assert caller.audible()[0] - end < 1.5
