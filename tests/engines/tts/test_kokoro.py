import itertools
from functools import partial

import numpy as np
import pytest

from antiphon.engines.runtime.job import Job, working_on
from antiphon.engines.tts.kokoro import text as kokoro_text
from antiphon.engines.tts.kokoro.source import ACCENTS
from antiphon.errors import AntiphonError, EngineError, RequestError
from tests.support.kokoro_voices import kokoro_voice
from tests.support.speaking import spoken, transcriber, voice_of
from tests.support.tiny_kokoro import voice_in, write_tiny_kokoro


@pytest.fixture
def tiny(tmp_path, scheduler):
    model = write_tiny_kokoro(tmp_path / "model")
    return partial(voice_of, scheduler, tmp_path / "store", engine="kokoro", device="cpu", model=str(model))


@pytest.mark.models
async def test_whisper_understands_it_and_hears_each_word_end_where_it_is_said_to(scheduler):
    hear = await transcriber(scheduler)
    async with voice_of(scheduler, engine="kokoro", voice=kokoro_voice("af_heart")) as tts:
        speech = await spoken(tts, "Bring water, bread and cheese.")
    assert await hear(speech) == "bring water bread and cheese"
    assert (await hear(speech, speech.words[1].seconds)).endswith("water")
    assert np.argmax(np.abs(speech.samples) > 0.01) < 0.035 * speech.rate


@pytest.mark.models
async def test_whisper_understands_its_mandarin(scheduler):
    hear = await transcriber(scheduler, language="zh")
    async with voice_of(scheduler, engine="kokoro", voice=kokoro_voice("zf_xiaoxiao")) as tts:
        speech = await spoken(tts, "今天是星期三。")
    assert await hear(speech) == "今天是星期三"
    assert [word.offset for word in speech.words] == [1, 2, 3, 4, 5, 7]


@pytest.mark.parametrize(
    ("accent", "text", "phonemes"),
    [
        ("a", "Joy, my day!", "ʤˈY, mI dˈA!"),
        ("a", "a better bird", "ə bˈɛTəɹ bˈɜɹd"),
        ("b", "go there", "ɡˌQ ðˈɛː"),
        ("z", "你好，3次OK？", "ni↓xau↓, sa→nʦʰɨ↘ ˌOkˈA?"),
    ],
)
def test_phonemes_are_spelled_as_the_model_learned_them(accent, text, phonemes):
    vocabulary = {chr(number): number for number in range(0x2200) if number != 0x32F}
    ids = kokoro_text.KokoroFrontEnd(vocabulary, ACCENTS[accent]).read(text).ids
    assert "".join(map(chr, ids)) == phonemes


@pytest.mark.parametrize(("language", "voice"), [("en", "af_heart"), ("es", "ef_dora")])
async def test_the_language_picks_the_voice(tiny, language, voice):
    async with tiny(language=language) as tts:
        assert voice_in(await spoken(tts, "Hola")) == voice
        assert tts.traits.languages == {language}


async def test_a_request_chooses_its_own_voice_and_speed(tiny):
    async with tiny() as tts:
        usual, other = await spoken(tts, "Some day"), await spoken(tts, "Some day", "bm_lewis", 2)
        with pytest.raises(RequestError, match="af_heart, bm_lewis, ef_dora, zf_xiaoxiao"):
            tts.traits.voicing("jf_alpha")
    assert (voice_in(usual), voice_in(other)) == ("af_heart", "bm_lewis")
    assert len(other.samples) / len(usual.samples) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("voice", "text"),
    [
        ("af_heart", 'In 1984 she said — "of the kind". Was\x00it \ud800 café 😀? Yes'),
        ("af_heart", "and so on " * 40 + "end"),
        ("af_heart", "777777777 " * 11 + "end"),
        ("zf_xiaoxiao", "年假怎么申请？请在3天前，用e-mail提交嗯呣〇𠮷申请" * 3),
    ],
    ids=["symbols", "long", "more phonemes than the model takes", "mandarin"],
)
async def test_word_ends_rise_to_the_end_of_the_text(tiny, voice, text):
    async with tiny(voice=voice) as tts:
        speech = await spoken(tts, text)
    assert all(a.offset < b.offset and a.seconds < b.seconds for a, b in itertools.pairwise(speech.words))
    assert speech.words[-1].offset == len(text)
    assert 0 < len(speech.samples) / speech.rate - speech.words[-1].seconds < 0.4


async def test_only_what_is_asked_for_is_computed(tiny, scheduler, monkeypatch):
    steps, run = [], scheduler.run
    monkeypatch.setattr(scheduler, "run", lambda work, cores: steps.append(work) or run(work, cores))
    async with tiny() as tts:
        assert not len((await spoken(tts, "… 😀")).samples)
        with working_on(Job()) as job:
            stream = tts.stream("One. Two. Three.")
            await anext(stream)
            await stream.aclose()
    assert len(steps) == 1
    assert {"front_end_ms", "vocoder_ms"} < set(job.notes)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"voice": "alloy"}, "no voice 'alloy'; use one of af_heart, bm_lewis"),
        ({"voice": __file__}, "is not a Kokoro voice"),
        ({"language": "de"}, "Kokoro speaks en, es, .* not 'de'"),
        ({"precision": "int8"}, "model_quantized.onnx is missing"),
        ({"model": __file__}, "is a file"),
        ({"reference_audio": "me.wav"}, "cannot clone"),
    ],
)
async def test_wrong_settings_are_named(tiny, settings, complaint):
    with pytest.raises(AntiphonError, match=complaint):
        async with tiny(**settings):
            pass


async def test_a_voice_file_of_noise_is_an_error_and_never_heard(tiny, tmp_path):
    np.full((510, 256), np.nan, "<f4").tofile(tmp_path / "mine.bin")
    async with tiny(voice=str(tmp_path / "mine.bin")) as tts:
        with pytest.raises(EngineError, match="no usable sound"):
            await spoken(tts, "Hello")
