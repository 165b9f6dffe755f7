import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor

from antiphon.audio.mel import LogMel, mel_filters
from tests.support.voices import hum


@pytest.mark.parametrize("bands", [80, 128])
def test_features_match_those_of_the_padded_audio(bands):
    audio = hum(1.234)
    expected = FeatureExtractor(bands)(np.pad(audio, (0, 48_000)))[:, :400]
    assert np.abs(LogMel(bands)(audio, 400) - expected).max() < 1e-3


@pytest.mark.parametrize("bands", [80, 128])
def test_the_filter_bank_is_the_one_that_whisper_was_trained_with(bands):
    assert np.allclose(mel_filters(bands), FeatureExtractor(feature_size=bands).mel_filters, atol=1e-6)
