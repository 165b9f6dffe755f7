import numpy as np
import pytest

from antiphon.audio.pcm import level_db
from antiphon.audio.resample import CallToListen, resample


def tone(hertz):
    return np.sin(2 * np.pi * hertz * np.arange(12_000) / 24_000).astype(np.float32)


@pytest.mark.parametrize("hertz", [100, 1000, 6000])
def test_the_call_s_own_converter_agrees_with_ffmpeg_however_the_stream_is_cut(hertz):
    audio, converter = tone(hertz), CallToListen()
    cuts = np.sort(np.random.default_rng(hertz).integers(0, len(audio), 400))
    ours = np.concatenate([converter.push(piece) for piece in np.split(audio, cuts)])
    assert 8000 - len(ours) <= 17
    assert level_db((ours - resample(audio, 24_000, 16_000)[: len(ours)])[50:]) < -70


def test_what_16_khz_cannot_carry_does_not_fold_back():
    assert level_db(CallToListen().push(tone(10_000))[50:]) < -80
