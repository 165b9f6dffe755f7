"""The streaming engines against the real services. Each test is charged for a few seconds of speech."""

import asyncio
import os

import numpy as np
import pytest

from antiphon.audio.pcm import LISTEN_RATE
from antiphon.audio.resample import Resampler
from antiphon.engines.loader import load_asr, load_tts, open_resources
from antiphon.engines.runtime.audio_feed import AudioFeed
from antiphon.engines.runtime.job import Job, working_on
from tests.support.caller import settings_with

pytestmark = pytest.mark.models

SENTENCE = "What is the capital of France?"


def configured(variable, setting, *others):
    value = os.environ.get(variable) or pytest.skip(f"set {variable}: see docs/streaming.md")
    return settings_with(f"{setting}={value}", "speech.cache_mb=0", *others)


def at_16_khz(pieces):
    return Resampler(pieces[0].rate, LISTEN_RATE).push(np.concatenate([speech.samples for speech in pieces]))


@pytest.mark.parametrize(
    ("variable", "setting", "others"),
    [
        ("TEST_DEEPGRAM_KEY", "asr.api_key", ["asr.engine=deepgram"]),
        ("TEST_DEEPGRAM_KEY", "asr.api_key", ["asr.engine=deepgram", "asr.model=flux-general-en"]),
        ("TEST_OPENAI_KEY", "asr.api_key", ["asr.engine=openai_realtime"]),
        ("TEST_VLLM_REALTIME_URL", "asr.base_url", ["asr.engine=vllm_realtime"]),
    ],
)
async def test_it_hears_two_turns_on_one_connection(variable, setting, others):
    settings = configured(variable, setting, *others)
    async with open_resources(settings) as resources:
        asr, voice = await load_asr(settings, resources), await load_tts(settings, resources)
        audio = at_16_khz([speech async for speech in voice.stream(SENTENCE)])
        warming = asyncio.create_task(asr.capabilities.during_call("call"))
        for _ in range(2):
            with working_on(Job(request_id="call")):
                listening = asyncio.create_task(asr.listen(feed := AudioFeed(), lambda _: None))
            for at in range(0, len(audio), LISTEN_RATE // 10):
                feed.push(audio[at : at + LISTEN_RATE // 10])
                await asyncio.sleep(0.1)
            feed.end()
            assert "france" in (await listening).text.lower()
        warming.cancel()


@pytest.mark.parametrize("engine", ["cartesia", "elevenlabs"])
async def test_it_speaks_with_word_times_after_a_cancelled_request(engine):
    settings = configured(f"TEST_{engine.upper()}_KEY", "tts.api_key", f"tts.engine={engine}")
    async with open_resources(settings) as resources:
        asr, voice = await load_asr(settings, resources), await load_tts(settings, resources)
        await anext(cancelled := voice.stream("This sentence is cut off before its end."))
        await cancelled.aclose()
        pieces = [speech async for speech in voice.stream(SENTENCE)]
        heard = (await asr.transcribe(at_16_khz(pieces))).text.lower()
    assert "france" in heard and "sentence" not in heard
    assert [mark.offset for speech in pieces for mark in speech.words][-1] == len(SENTENCE)
