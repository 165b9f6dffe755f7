import asyncio
import re
import subprocess
import sys

import jiwer
import numpy as np
import pytest
from whisper_normalizer.english import EnglishTextNormalizer

from antiphon.audio.pcm import LISTEN_RATE, silence
from antiphon.audio.resample import resample
from antiphon.engines.asr.whisper.engine import WhisperAsr
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.asr.whisper.onnx_runtime import OnnxWhisper
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.engines.runtime.store import ModelStore
from antiphon.errors import ConfigError
from antiphon.settings import AsrSettings
from benchmarks.asr import as_a_call_cuts_it
from tests.support.real_models import steady_voice
from tests.support.recordings import recordings

pytestmark = pytest.mark.models

normalise = EnglishTextNormalizer()


@pytest.fixture(scope="module")
def load(scheduler):
    folder = fetch_whisper(AsrSettings(), ModelStore())
    return lambda **settings: WhisperAsr(folder, AsrSettings(**settings), scheduler)


@pytest.fixture(scope="module")
def asr(load):
    return load()


@pytest.fixture(scope="module")
def say(scheduler):
    tts = steady_voice(scheduler)

    async def say(text):
        parts = [speech async for speech in tts.stream(text)]
        samples = resample(np.concatenate([part.samples for part in parts]), parts[0].rate, LISTEN_RATE)
        return np.pad(samples, (4800, 1600))

    return say


async def texts(asr, clips):
    return [normalise(heard.text).strip() for heard in await asyncio.gather(*map(asr.transcribe, clips))]


@pytest.mark.parametrize("gain", [1, 0.002])
async def test_a_question_is_heard_once_at_any_level(asr, say, gain):
    heard = await asr.transcribe(await say("What is the weather like today?") * np.float32(gain))
    assert normalise(heard.text) == "what is the weather like today"
    assert 0.5 < heard.confidence <= 1


@pytest.mark.parametrize("prefix", ["What is the", "What is the feather", "Nothing like it", "<|fr|> " * 300])
async def test_a_prefix_is_a_guess_that_never_changes_the_words(asr, say, prefix):
    clip = await say("What is the weather like today?")
    plain, guessed = await asr.transcribe(clip), await asr.transcribe(clip, prefix)
    assert (guessed.text, guessed.confidence) == (plain.text, pytest.approx(plain.confidence, abs=0.02))


async def test_a_waiting_user_gets_every_core_and_a_partial_does_not(asr, say, monkeypatch):
    clip, decode, used = await say("Good morning."), OnnxWhisper.decode, []
    monkeypatch.setattr(
        OnnxWhisper, "decode", lambda model, *rest: used.append(model) or decode(model, *rest)
    )
    for urgency in (Urgency.WAITING, Urgency.PARTIAL):
        with working_on(Job(lambda urgency=urgency: urgency)):
            assert normalise((await asr.transcribe(clip)).text) == "good morning"
    assert used == [asr._wide_model, asr._model]


async def test_noise_is_empty_but_real_thanks_are_kept(asr, say):
    hiss = np.random.default_rng(0).normal(0, 0.02, 2 * LISTEN_RATE).astype(np.float32)
    fan = np.convolve(hiss, np.ones(30, np.float32) / 10, "same")
    keys = hiss * (0.01 + 15 * np.exp(-(np.arange(len(hiss), dtype=np.float32) % 3100) / 40))
    clips = [silence(LISTEN_RATE), hiss, fan, keys, await say("Thank you.")]
    assert await texts(asr, clips) == ["", "", "", "", "thank you"]


async def test_natural_repetition_is_kept(asr, say):
    heard = await asr.transcribe(await say("Please, please, please, come back."))
    assert normalise(heard.text) == "please please please come back"


async def test_speech_longer_than_a_window_is_heard_from_start_to_end(asr, say):
    lines = ["The morning train was late again.", "Nobody knew the reason.", "We walked home in the rain."]
    audio = np.concatenate([np.pad(await say(line), (0, 9 * LISTEN_RATE)) for line in lines])
    assert len(audio) > 30 * LISTEN_RATE
    assert jiwer.wer(normalise(" ".join(lines)), *await texts(asr, [audio])) < 0.2


async def test_hotwords_set_the_spelling(load, say):
    heard = await load(hotwords=("Jon Smith", "EcoBee")).transcribe(
        await say("I spoke with John this morning.")
    )
    assert "Jon " in heard.text


@pytest.mark.parametrize("language", ["auto", "en-GB"])
async def test_the_language_may_be_detected_or_carry_a_region(load, say, language):
    clip = await say("What is the weather like today?")
    assert await texts(load(language=language), [clip]) == ["what is the weather like today"]


@pytest.mark.parametrize(
    "settings", [{"language": "klingon"}, {"language": "translate"}, {"hotwords": ("Anatolian",) * 200}]
)
def test_a_setting_that_the_model_cannot_follow_is_named(load, settings):
    with pytest.raises(ConfigError, match=f"asr.{next(iter(settings))}"):
        load(**settings)


def test_a_cached_model_loads_without_the_hub_or_torch(asr):
    program = """
import os, sys
os.environ["HF_HUB_OFFLINE"] = "1"
from antiphon.engines.asr.whisper.engine import *
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.runtime.store import ModelStore
WhisperAsr(fetch_whisper(AsrSettings(), ModelStore()), AsrSettings(), Scheduler(1))
print({"torch", "transformers"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


async def test_recorded_requests_are_understood(asr):
    clips = recordings("requests", most=20)
    heard = await texts(asr, [as_a_call_cuts_it(*clip) for clip in clips])
    assert jiwer.wer([normalise(row["text"]) for row, _ in clips], heard) < 0.2


async def test_recorded_interruptions_are_understood(asr):
    clips = recordings("interruptions")
    heard = await texts(asr, [as_a_call_cuts_it(*clip) for clip in clips])
    assert np.mean([text == row["text"] for text, (row, _) in zip(heard, clips, strict=True)]) > 0.8


async def test_recorded_noises_are_empty_or_doubted(asr):
    heard = await asyncio.gather(
        *(asr.transcribe(as_a_call_cuts_it(*clip)) for clip in recordings("nonspeech"))
    )
    assert sum(bool(one.text) for one in heard) <= 2
    assert max(one.confidence for one in heard) < 0.35


async def test_recorded_mandarin_is_detected(load):
    ((_, audio),) = recordings("mandarin", most=1)
    assert re.search("[\u4e00-\u9fff]{4}", (await load(language="auto").transcribe(audio)).text)
