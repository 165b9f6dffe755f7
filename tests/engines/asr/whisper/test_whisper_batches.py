"""The batches that a GPU gets, run here on the CPU."""

import asyncio

import numpy as np
import pytest

from antiphon.audio.pcm import LISTEN_RATE
from antiphon.audio.resample import resample
from antiphon.engines.asr.whisper.engine import WhisperAsr
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.runtime.job import Job, working_on
from antiphon.engines.runtime.store import ModelStore
from antiphon.settings import AsrSettings
from tests.support.real_models import steady_voice

pytestmark = pytest.mark.models

SAID = {
    "morning": "Good morning to you.",
    "window": "Could you please open the window, because it is very warm in here?",
    "train": "What time does the train leave?",
    "water": "I would like a glass of water.",
}


async def test_each_call_in_a_batch_gets_its_own_words(scheduler):
    folder = fetch_whisper(AsrSettings(model="openai/whisper-tiny", device="cuda"), ModelStore())
    asr = WhisperAsr(folder, AsrSettings(language="auto", batch_size=3, batch_wait_ms=1000), scheduler)
    voice, clips = steady_voice(scheduler), {}
    for word, text in SAID.items():
        parts = [speech async for speech in voice.stream(text)]
        clips[word] = resample(np.concatenate([part.samples for part in parts]), parts[0].rate, LISTEN_RATE)

    async def hear(word):
        with working_on(Job(request_id=f"{word}-1")) as job:
            text = (await asr.transcribe(clips[word])).text.lower()
        return [other for other in SAID if other in text], job.notes.get("batch_size")

    heard = await asyncio.gather(*map(hear, SAID))
    assert heard == [(["morning"], None), (["window"], 3), (["train"], 3), (["water"], 3)]
