import shutil
from functools import partial

import numpy as np
import pytest

from antiphon.audio.pcm import level_db
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.tts.sherpa import engine as sherpa
from antiphon.errors import AntiphonError, ModelError
from antiphon.settings import TtsSettings
from tests.support.speaking import spoken, transcriber, voice_of
from tests.support.tiny_voice import write_tiny_voice


@pytest.fixture
def load(tmp_path, scheduler):
    return partial(voice_of, scheduler, tmp_path / "store", engine="sherpa")


@pytest.fixture
def published(tmp_path):
    """A folder as sherpa-onnx publishes them: a graph that holds its settings, and a list of phonemes."""
    voice = write_tiny_voice(tmp_path / "piper", ["ann", "bo"])
    prepared = sherpa.fetch_sherpa(TtsSettings(voice=str(voice)), ModelStore(tmp_path / "store"))
    return shutil.copytree(prepared, tmp_path / "published", ignore=shutil.ignore_patterns("*.json"))


@pytest.mark.models
async def test_whisper_understands_a_piper_voice_in_it(scheduler):
    text = "good morning to you all we will meet at the station and then go home"
    async with voice_of(scheduler, engine="sherpa") as tts:
        speech = await spoken(tts, "Good morning to you all. We will meet at the station, and then go home.")
    heard = await (await transcriber(scheduler))(speech)
    assert len(set(text.split()) - set(heard.split())) <= 2, heard  # the voice has some randomness
    assert np.argmax(np.abs(speech.samples) > 0.01) < 0.035 * speech.rate
    assert -29 < level_db(speech.samples) < -15
    assert tts.traits.languages == {"en"}


async def test_speakers_are_chosen_in_the_settings_or_by_a_request(load, tmp_path):
    async with load(voice=f"{write_tiny_voice(tmp_path / 'piper', ['ann', 'bo'])}#bo") as tts:
        usual, bo, ann = [await spoken(tts, "Hello\x00 there", voice) for voice in (None, "bo", "ann")]
        assert not len((await spoken(tts, "… 😀")).samples)
    np.testing.assert_allclose(usual.samples, bo.samples, atol=1e-5)
    assert not np.allclose(usual.samples[:1000], ann.samples[:1000], atol=1e-3)


async def test_a_published_folder_speaks_at_any_speed(load, published):
    async with load(voice=str(published)) as tts:
        usual, quick = [await spoken(tts, "Hello there", "1", speed) for speed in (1, 2)]
    assert len(quick.samples) / len(usual.samples) == pytest.approx(0.5, abs=0.05)
    assert (tts.traits.voices, tts.traits.languages) == ({"0", "1"}, {"en"})


async def test_a_model_that_would_end_the_process_is_only_an_error(load, published):
    (published / "tokens.txt").write_text("these are not tokens\n")
    with pytest.raises(ModelError, match=r"sherpa-onnx cannot use .*published"):
        async with load(voice=str(published)):
            pass


async def test_a_missing_extra_and_a_gpu_are_refused(load, monkeypatch):
    monkeypatch.setattr(sherpa, "find_spec", lambda _: None)
    for settings, complaint in (({}, r'pip install "\.\[sherpa\]"'), ({"device": "cuda"}, "CPU only")):
        with pytest.raises(AntiphonError, match=complaint):
            async with load(**settings):
                pass
