"""XTTS's stream against what its library makes of the same weights in one piece."""

import sys

import numpy as np
import pytest

from antiphon.engines.tts.shared.cloning import read_clip
from antiphon.errors import ConfigError
from tests.optin.cloning import clip, error_db, needs, spoken, tiny, trimmed, voice, weights

pytestmark = needs("xtts")
TEXT = "It costs 42 euros, I think."


def whole(xtts, style, timbre, speed=1.0):
    options = {"stream_chunk_size": 0, "top_k": 1, "repetition_penalty": 5.0, "speed": speed}
    # With its attention cache, the library's own loop fails on transformers 5.27.
    (audio,) = xtts.inference_stream(TEXT, "en", style, timbre, use_cache=False, **options)
    return trimmed(audio, 24_000)


@pytest.mark.parametrize("speed", [1.0, 0.7, 1.3])
async def test_the_stream_is_the_librarys_whole_utterance(scheduler, speed):
    xtts = tiny("xtts").library(weights("xtts"))
    async with voice("xtts", scheduler, device="cpu") as tts:
        streamed = await spoken(tts, TEXT, voice="Bo", speed=speed)
    assert error_db(streamed, whole(xtts, *xtts.speaker_manager.speakers["Bo"].values(), speed)) < -80


async def test_a_clone_is_the_librarys_clone(scheduler, tmp_path, monkeypatch):
    import torch

    xtts, file = tiny("xtts").library(weights("xtts")), clip(tmp_path, seconds=5)
    # The library's reader needs the system's FFmpeg.
    monkeypatch.setattr("TTS.tts.models.xtts.load_audio", lambda *a: torch.from_numpy(read_clip(*a))[None])
    speaker = xtts.get_conditioning_latents(file, 10, gpt_cond_len=12, gpt_cond_chunk_len=4)
    async with voice("xtts", scheduler, device="cpu", reference_audio=file) as tts:
        assert error_db(await spoken(tts, TEXT), whole(xtts, *speaker)) < -80


async def test_the_stop_token_ends_the_utterance(scheduler, monkeypatch):
    script = iter([5, 6, 7, 8, 9, 65])
    monkeypatch.setattr("antiphon.engines.tts.shared.torch_runtime.Sampling.choose", lambda *_: next(script))
    async with voice("xtts", scheduler) as tts:
        assert len(await spoken(tts, TEXT)) / 24_000 == pytest.approx(6 * 1024 / 22_050, abs=0.02)


async def test_digits_that_spell_more_than_one_utterance_holds_are_all_spoken(scheduler):
    async with voice("xtts", scheduler) as tts:
        one, many = await spoken(tts, "7", speed=4), await spoken(tts, "777777 " * 8, speed=4)
    assert np.round(len(many) / len(one)) > 1


async def test_japanese_names_the_packages_that_it_needs(scheduler, monkeypatch):
    monkeypatch.setitem(sys.modules, "cutlet", None)
    with pytest.raises(ConfigError, match=r'pip install "coqui-tts\[ja\]"'):
        async with voice("xtts", scheduler, language="ja"):
            pass
