"""Spark's stream against what its library makes of the same weights in one piece."""

import re

import numpy as np
import pytest

from antiphon.audio.pcm import to_wav
from antiphon.engines.tts.shared.cloning import read_clip
from antiphon.engines.tts.spark import prompt as spark_prompt
from antiphon.errors import ConfigError
from tests.optin.cloning import clip, error_db, needs, packets, spoken, tiny, trimmed, voice, weights

pytestmark = needs("spark")


@pytest.fixture
def library():
    from spark_tts_lib import SparkTTS

    return SparkTTS(weights("spark"), "cpu")


@pytest.fixture
def prompts(monkeypatch):
    made, speaking = [], spark_prompt.speaking
    monkeypatch.setattr(spark_prompt, "speaking", lambda *a: made.append(speaking(*a)) or made[-1])
    return made


@pytest.mark.parametrize(("lookahead", "most_error_db"), [(None, -30), (67, -80)])
async def test_the_stream_is_the_librarys_whole_utterance(
    scheduler, library, prompts, tmp_path, monkeypatch, lookahead, most_error_db
):
    """Exactly so only if each window waits 1.3 s, for every token that can reach it."""
    import torch

    from antiphon.engines.tts.spark import model as spark_model

    monkeypatch.setattr(spark_model, "SAMPLING", spark_model.Sampling(1, 1, 1))
    monkeypatch.setattr(spark_model, "WAVE_CONTEXT", lookahead or spark_model.WAVE_CONTEXT)
    file = clip(tmp_path, rate=16_000)
    async with voice("spark", scheduler, device="cpu", reference_audio=file, reference_text="Hum.") as tts:
        streamed = await spoken(tts, "Hello.")

    file.write_bytes(to_wav(read_clip(file, 16_000), 16_000))
    prompt, timbre = library.process_prompt("Hello.", file, "Hum. ")
    assert prompts == [prompt]
    not_sounds = list(range(len(library.tokenizer) - tiny("spark").SOUNDS))
    inputs = library.tokenizer([prompt], return_tensors="pt")
    written = library.model.generate(**inputs, max_new_tokens=220, suppress_tokens=not_sounds)
    text = library.tokenizer.decode(written[0, -220:])
    sounds = torch.tensor([[int(code) for code in re.findall(r"semantic_(\d+)", text)]])
    whole = library.audio_tokenizer.detokenize(timbre[0], sounds)
    assert error_db(streamed, trimmed(whole, 16_000)) < most_error_db


def test_a_voice_is_asked_for_as_the_library_asks(library):
    for gender in spark_prompt.GENDERS:
        expected = library.process_prompt_control(gender, "moderate", "moderate", "Hello.")
        assert spark_prompt.inventing(gender, "Hello.") == expected


async def test_an_invented_voice_is_the_same_for_every_chunk_and_every_start(scheduler, prompts):
    for _ in range(2):
        async with voice("spark", scheduler) as tts:
            await packets(tts, "A")
            await packets(tts, "B")
    assert len({prompt.partition("<|end_content|>")[2] for prompt in prompts}) == 1


@pytest.mark.parametrize("sounds", [0, 1, 40])
async def test_the_end_marker_ends_the_utterance(scheduler, monkeypatch, sounds):
    script = iter([*np.arange(sounds), tiny("spark").SOUNDS])
    async with voice("spark", scheduler) as tts:
        monkeypatch.setattr(
            "antiphon.engines.tts.shared.torch_runtime.Sampling.choose", lambda *_: int(next(script))
        )
        assert sum(map(len, await packets(tts, "Hello."))) == pytest.approx(sounds * 320, abs=50)


async def test_a_clip_too_long_to_read_before_every_utterance_is_refused(scheduler, tmp_path):
    with pytest.raises(ConfigError, match="longer than 20 s"):
        async with voice("spark", scheduler, reference_audio=clip(tmp_path, 21), reference_text="Hum."):
            pass
