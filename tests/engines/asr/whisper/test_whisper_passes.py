"""What the engine makes of its model's output, with the model scripted."""

import asyncio
import threading

import numpy as np
import pytest

from antiphon.audio.pcm import silence
from antiphon.engines.asr.whisper import engine as whisper
from antiphon.engines.asr.whisper.tokens import MOST_TOKENS, Decoded
from antiphon.engines.runtime.job import Job, working_on
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.errors import EngineError
from antiphon.settings import AsrSettings
from tests.support.voices import hum


def said(text, probability=0.8, no_speech=0.1, ran_on=False):
    return Decoded(text, probability, no_speech, ran_on)


class ScriptedModel:
    language, device = "en", "cpu"

    def __init__(self):
        self.script, self.heard, self.limits = [], [], []

    def encode(self, audio, padding_s):
        self.heard.append(audio)

    def decode(self, encoded, language, seconds, limit, prefix):
        self.limits.append(limit)
        return self.script.pop(0)


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def hear(model, scheduler, monkeypatch, tmp_path):
    monkeypatch.setattr(whisper, "_load", lambda *_: model)
    asr = whisper.WhisperAsr(tmp_path, AsrSettings(), scheduler)

    async def hear(audio, *script):
        model.script += script
        with working_on(Job()) as job:
            return await asr.transcribe(audio), job.notes["retries"]

    return hear


@pytest.mark.parametrize("second", ["Stop.", "Stop. Stop."])
async def test_a_second_pass_decides_whether_a_repeat_was_spoken(hear, second):
    heard, retries = await hear(hum(1), said("Stop. Stop."), said(second))
    assert (heard.text, retries) == (second, 1)


async def test_a_pass_that_breaks_off_is_made_again_with_all_of_its_padding(monkeypatch):
    class SampledModel(ScriptedModel, whisper.OnnxWhisper):
        def encode(self, audio, padding_s, exact):
            self.heard.append(exact)

    model = SampledModel()
    model.script = [Decoded("which", 0.7, 0.1, False, broke_off=True), said("Which one?")]
    monkeypatch.setattr(whisper, "_load", lambda *_: model)
    heard = await whisper.WhisperAsr(None, AsrSettings(), Scheduler(1)).transcribe(hum(1))
    assert (heard.text, model.heard) == ("Which one?", [False, True])


async def test_a_loop_that_never_ends_is_retried_once_then_cut_and_doubted(hear, model):
    loop = said("Lock it. Lock it. Lock it. Lock", 0.99, ran_on=True)
    heard, retries = await hear(hum(13), loop, loop)
    assert (heard.text, retries) == ("Lock it.", 1)
    assert heard.confidence < 0.3
    assert max(model.limits) <= MOST_TOKENS


@pytest.mark.parametrize(
    "decoded", [said("[Music] [Music] [Mus", ran_on=True), said("Thank you.", 0.25, 0.8), said("Love?", 0.04)]
)
async def test_a_tag_or_a_wild_guess_is_no_transcript(hear, decoded):
    heard, retries = await hear(hum(1), decoded)
    assert (heard.text, heard.confidence, retries) == ("", 0, 0)


@pytest.mark.parametrize("audio", [silence(0), hum(0.01), silence(16_000) + 0.2, silence(16_000) + np.nan])
async def test_audio_without_sound_never_reaches_the_model(hear, model, audio):
    heard, _ = await hear(audio)
    assert (heard.text, model.heard) == ("", [])


async def test_faint_audio_is_raised(hear, model):
    await hear(hum(1, level_db=-70), said("Hello."))
    assert np.abs(model.heard[0]).max() > 0.1


async def test_the_pieces_of_long_speech_are_joined_in_order(hear):
    heard, _ = await hear(hum(14), said("One.", 0.9), said("Two.", 0.5))
    assert (heard.text, heard.confidence) == ("One. Two.", pytest.approx(0.7))


async def test_a_pass_cancelled_while_encoding_is_never_decoded(hear, model):
    started, release = threading.Event(), threading.Event()
    model.encode = lambda *_: (started.set(), release.wait())
    task = asyncio.create_task(hear(hum(1), said("Hello.")))
    await asyncio.to_thread(started.wait)
    task.cancel()
    release.set()
    await asyncio.wait([task])
    assert task.cancelled()
    assert model.limits == []


async def test_a_native_failure_is_an_engine_error(hear, model):
    def fail(*_):
        raise RuntimeError("bad_alloc\nin some kernel")

    model.encode = fail
    with pytest.raises(EngineError, match=r"\(bad_alloc\)"):
        await hear(hum(1))
