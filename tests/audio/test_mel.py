import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor

from antiphon.audio.mel import LogMel
from tests.support.voices import hum


@pytest.mark.parametrize("bands", [80, 128])
def test_features_match_those_of_the_padded_audio(bands):
    audio = hum(1.234)
    expected = FeatureExtractor(bands)(np.pad(audio, (0, 48_000)))[:, :400]
    assert np.abs(LogMel(bands)(audio, 400) - expected).max() < 1e-3
