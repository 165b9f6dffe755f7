import asyncio
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from piper import PiperConfig, PiperVoice

from antiphon.audio import shaping
from antiphon.audio.pcm import level_db, silence
from antiphon.engines.runtime.job import Job, working_on
from antiphon.engines.runtime.onnx_session import open_session
from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.engines.tts.piper.engine import PiperTts, fetch_voice
from antiphon.engines.tts.piper.graph import Cut
from antiphon.engines.tts.piper.model import PiperModel, PiperUtterance
from antiphon.engines.tts.piper.text import PiperFrontEnd
from antiphon.engines.tts.shared.phonemes import LONGEST_PHRASE, phrases
from antiphon.engines.tts.shared.piper_voices import VoiceSource, languages_of
from antiphon.engines.tts.shared.stopwatch import Stopwatch
from antiphon.errors import ModelError
from antiphon.settings import DEFAULT_VOICE, TtsSettings
from tests.support.real_models import steady_voice
from tests.support.tiny_voice import HOP, RATE, write_tiny_voice

SENTENCE = "The capital of France is Paris, on the river Seine."


@pytest.fixture
def load(tmp_path, scheduler):
    def load(voice=None, **settings):
        settings = TtsSettings(voice=str(voice or write_tiny_voice(tmp_path / "voice")), **settings)
        return PiperTts(fetch_voice(settings, ModelStore(tmp_path / "store")), settings, scheduler)

    return load


async def say(tts, text):
    pieces = [speech async for speech in tts.stream(text)]
    audio = np.concatenate([silence(0), *(speech.samples for speech in pieces)])
    return audio, [word for speech in pieces for word in speech.words]


def windowed_and_stock(voice, store, text):
    """Both with the noise off. The windows are uneven, and some shorter than their context."""
    folder = fetch_voice(TtsSettings(voice=voice), store)
    prepared = json.loads((folder / "voice.json").read_text())
    config = replace(PiperConfig.from_dict(prepared["config"]), noise_scale=0, noise_w_scale=0)
    assert len(prepared["cuts"]) == 3
    ids = PiperFrontEnd(config, folder).read(text).ids
    utterance = PiperUtterance(
        PiperModel(folder, config, [Cut(*cut) for cut in prepared["cuts"]]), ids, 1, Stopwatch()
    )
    edges = [0, 20, 21, 30, utterance.frames - 25, utterance.frames]
    windowed = np.concatenate([utterance.render(*window) for window in itertools.pairwise(edges)])
    return windowed, PiperVoice(open_session(VoiceSource(voice).fetch()[0]), config).phoneme_ids_to_audio(ids)


@pytest.mark.parametrize(("speakers", "choice"), [((), ""), (("ann", "bo"), ""), (("ann", "bo"), "#bo")])
def test_windows_add_up_to_the_whole_graphs_audio(tmp_path, speakers, choice):
    voice = f"{write_tiny_voice(tmp_path / 'voice', speakers)}{choice}"
    np.testing.assert_allclose(*windowed_and_stock(voice, ModelStore(tmp_path), SENTENCE * 3), atol=1e-5)


@pytest.mark.models
@pytest.mark.parametrize(
    ("voice", "text"), [(DEFAULT_VOICE, f"{SENTENCE} Is it?"), ("en_US-ljspeech-high", "Good morning.")]
)
def test_a_real_voices_windows_add_up_to_stock_pipers_audio(voice, text):
    np.testing.assert_allclose(*windowed_and_stock(voice, ModelStore(), text), atol=1e-4)


@pytest.mark.models
async def test_the_default_voice_starts_at_once_at_a_good_level_with_timed_words(scheduler):
    tts = steady_voice(scheduler)
    for text in (SENTENCE, "Five of the things that", "Hello there!"):
        audio, words = await say(tts, text)
        assert np.argmax(np.abs(audio) > shaping.AUDIBLE) < 0.035 * 22_050
        assert -28 < level_db(audio) < -15
        assert np.abs(audio).max() < 1
        assert len(words) == len(text.split())
        assert 0 <= len(audio) / 22_050 - words[-1].seconds < 0.6


async def test_speakers_are_chosen_by_name_or_number(tmp_path, load):
    path = write_tiny_voice(tmp_path / "voice", ["ann", "bo"])
    ann, bo, one = [(await say(load(f"{path}{choice}"), "Hi"))[0] for choice in ("", "#bo", "#1")]
    assert np.allclose(bo, one, atol=1e-5)
    assert not np.allclose(ann[:1000], bo[:1000], atol=1e-3)
    with pytest.raises(ModelError, match=r"no speaker 'cy'.*ann, bo"):
        load(f"{path}#cy")


async def test_a_request_may_choose_another_speaker(tmp_path, load):
    path = write_tiny_voice(tmp_path / "voice", ["ann", "bo"])
    tts = load(path)
    with working_on(Job(voicing=tts.traits.voicing("bo"))):
        chosen, _ = await say(tts, "Hi")
    bo, _ = await say(load(f"{path}#bo"), "Hi")
    assert np.corrcoef(chosen[-3000:], bo[-3000:])[0, 1] > 0.999  # the two are levelled apart
    assert (tts.traits.voices, tts.traits.languages) == ({"ann", "bo"}, {"en"})


@pytest.mark.parametrize(
    ("config", "languages"),
    [
        ({"language": {"code": "de_DE"}, "espeak": {"voice": "en"}}, {"de"}),
        ({"espeak": {"voice": "cmn-latn-pinyin"}}, {"zh"}),
        ({}, None),
    ],
)
def test_a_voices_language_is_named_as_whisper_names_it(config, languages):
    assert languages_of(config) == languages


async def test_a_graph_that_cannot_be_cut_runs_whole(tmp_path, load):
    audio, words = await say(load(write_tiny_voice(tmp_path / "voice", splittable=False)), SENTENCE)
    assert [path.name for path in tmp_path.glob("store/*/*.onnx")] == ["encoder.onnx"]
    assert len(audio) > RATE
    assert words[-1].offset == len(SENTENCE)


async def test_only_what_is_asked_for_is_computed(load, scheduler, monkeypatch):
    tts, steps, run = load(), [], scheduler.run
    monkeypatch.setattr(scheduler, "run", lambda work: steps.append(work) or run(work))
    with working_on(Job()) as job:
        stream = tts.stream(f"{SENTENCE} {SENTENCE}")
        first = await anext(stream)
        await stream.aclose()
    assert len(first.samples) <= 20 * HOP
    assert len(steps) == 2
    assert set(job.notes) == {"front_end_ms", "acoustic_ms", "vocoder_ms", "queued_ms"}


@pytest.mark.parametrize(
    "text",
    [
        "In 1984 the price of the well-known car was $1,250. Was it? Yes!",
        'She said — "of the kind" … (there was) a\x00b \ud800 café 😀 ok',
        "word " * 150 + "end",
    ],
    ids=["numbers", "symbols", "long"],
)
async def test_word_ends_rise_through_the_text_and_the_audio(load, text):
    audio, words = await say(load(), text)
    assert all(a.offset < b.offset and a.seconds < b.seconds for a, b in itertools.pairwise(words))
    assert all(text[word.offset : word.offset + 1] in " \x00" for word in words)
    assert words[-1].offset == len(text)
    assert words[-1].seconds <= len(audio) / RATE


async def test_words_stay_aligned_after_numbers_and_merged_words(load):
    tts = load()
    text = "One of the 1984777 cats in the house sat down"
    _, words = await say(tts, text)
    lengths = dict(zip(text.split(), np.diff([0, *(word.seconds for word in words)]), strict=True))
    assert lengths.pop("1984777") > 5 * max(lengths.values())
    assert min(lengths.values()) > 0.1


@pytest.mark.parametrize("text", ["", " \n", "...", "😀 —"])
async def test_wordless_text_yields_nothing(load, text):
    assert [speech async for speech in load().stream(text)] == []


async def test_the_pause_follows_the_punctuation(load):
    tts = load()
    pauses = [np.argmax((await say(tts, text))[0][::-1] != 0) / RATE for text in ("so", "so, ", 'so."')]
    assert pauses == pytest.approx([0.01, 0.12, 0.25], abs=0.005)


async def test_speed_shortens_the_speech(load):
    normal, quick = [len((await say(load(speed=speed), SENTENCE))[0]) for speed in (1, 2)]
    assert quick / normal == pytest.approx(0.5, abs=0.02)


async def test_eight_at_once_each_get_their_own_speech(load):
    tts = load()
    texts = [f"Caller {number**5} asks. {SENTENCE}" for number in range(8)]
    alone = [await say(tts, text) for text in texts]
    together = await asyncio.gather(*(say(tts, text) for text in texts))
    for (expected, expected_words), (audio, words) in zip(alone, together, strict=True):
        np.testing.assert_allclose(audio, expected, atol=1e-5)
        assert words == expected_words


def test_espeak_is_safe_from_many_threads(tmp_path):
    config = PiperConfig.from_dict(
        json.loads(write_tiny_voice(tmp_path).with_suffix(".onnx.json").read_text())
    )
    readers = [PiperFrontEnd(replace(config, espeak_voice=name), tmp_path) for name in ("en-us", "de")] * 4
    alone = [reader.read(SENTENCE) for reader in readers]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda reader: reader.read(SENTENCE), readers * 3)) == alone * 3


def test_phrases_cover_the_text_and_are_bounded():
    text = "Yes. It is, e.g. this! " + "and so on, " * 60 + "x" * 700
    found = list(phrases(text))
    assert [phrase for _, phrase in found[:2]] == ["Yes. ", "It is, e.g. this! "]
    assert "".join(phrase for _, phrase in found) == text
    assert all(text.startswith(phrase, at) and len(phrase) <= LONGEST_PHRASE for at, phrase in found)


def test_leading_silence_goes_and_a_soft_onset_stays():
    hiss, breath, vowel = (
        np.full(n, level, np.float32) for n, level in [(3000, 1e-3), (300, 5e-3), (99, 0.3)]
    )
    trimmed = shaping.from_onset(np.concatenate([hiss, breath, vowel]), RATE)
    assert np.array_equal(trimmed[-399:], np.concatenate([breath, vowel]))
    assert len(trimmed) < 450
    assert len(shaping.from_onset(hiss, RATE)) == 0


def test_gain_is_steady_and_never_clips():
    ramp = np.linspace(-1, 1, 201, dtype=np.float32)
    louder = shaping.amplify(ramp, 1.5)
    assert np.allclose(louder[60:141], 1.5 * ramp[60:141])
    assert np.all(np.diff(louder) > 0)
    assert np.abs(louder).max() < 1


async def test_a_piper_name_is_fetched_once_and_then_loads_offline(tmp_path, load, monkeypatch):
    write_tiny_voice(tmp_path / "hub")
    asked = []

    def fetch(source, file):
        asked.append(f"{source.name}:{file}")
        return tmp_path / "hub" / f"tiny.{file.partition('.')[2]}"

    monkeypatch.setattr(Source, "fetch", fetch)
    for _ in range(2):
        assert len((await say(load("de_DE-eva_k-x_low"), "Hallo"))[0])
    graph = "rhasspy/piper-voices:de/de_DE/eva_k/x_low/de_DE-eva_k-x_low.onnx"
    assert asked == [graph, f"{graph}.json"]


async def test_a_folder_is_a_voice_and_edited_settings_take_effect(tmp_path, load):
    path = write_tiny_voice(tmp_path / "voice")
    assert len((await say(load(path.parent), "Hi"))[0]) == len((await say(load(path), "Hi"))[0])
    settings = path.with_suffix(".onnx.json")
    settings.write_text(settings.read_text().replace(str(RATE), "8000"))
    assert {speech.rate async for speech in load(path).stream("Hi")} == {8000}


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("tiny.onnx.json", None, "comes without tiny.onnx.json"),
        ("tiny.onnx.json", "{}", "not a Piper voice's settings"),
        ("tiny.onnx", "version https://git-lfs", "cannot convert"),
        ("tiny.onnx", None, "holds 0 .onnx files"),
        ("other.onnx", "", "holds 2 .onnx files"),
    ],
)
def test_a_broken_voice_gets_one_clear_line(tmp_path, load, file, content, complaint):
    folder = write_tiny_voice(tmp_path / "voice").parent
    (folder / file).unlink() if content is None else (folder / file).write_text(content)
    with pytest.raises(ModelError, match=rf"^tts\.voice: .*{complaint}.*\Z"):
        load(folder)


@pytest.mark.parametrize("voice", ["alloy", "voices/missing.onnx"])
def test_an_unknown_voice_is_shown_what_a_name_looks_like(load, voice):
    with pytest.raises(ModelError, match=DEFAULT_VOICE):
        load(voice)
