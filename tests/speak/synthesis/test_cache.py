import asyncio
import itertools
from contextlib import aclosing

import numpy as np
import pytest

from antiphon.config import load_settings
from antiphon.engines.protocols import Speech, WordEnd
from antiphon.engines.runtime.job import Job, Voicing, working_on
from antiphon.errors import EngineError
from antiphon.speak.synthesis.cache import PhraseCache, with_phrase_cache
from antiphon.speak.synthesis.pace import Pace
from tests.speak.voices import ScriptedVoice, hear, stream_of, tone

pytestmark = pytest.mark.virtual

SECOND = tone(1).nbytes


def settings(*overrides):
    return load_settings(overrides=overrides, environ={})


async def is_hit(cache, text, **voicing):
    with working_on(Job(voicing=Voicing(**voicing))) as job:
        assert [speech async for speech in cache.stream(text)]
    return job.notes.get("cached", False)


async def test_a_phrase_comes_back_as_it_was_made_even_if_the_engine_reuses_its_buffer():
    made = Speech(tone(1), 16_000, (WordEnd(2, 0.5),))
    cache = PhraseCache(ScriptedVoice(lambda text: [made]), 10 * SECOND)
    assert not await is_hit(cache, "Hi")
    made.samples[:] = 0
    (again,) = [speech async for speech in cache.stream("Hi")]
    assert np.array_equal(again.samples, tone(1))
    assert (again.rate, again.words) == (made.rate, made.words)


async def test_voices_and_speeds_are_kept_apart():
    cache = PhraseCache(ScriptedVoice(), 10 * SECOND)
    ways = [{}, {"voice": "other"}, {"speed": 2}]
    assert [await is_hit(cache, "Hi", **way) for way in ways * 2] == [False] * 3 + [True] * 3


async def test_a_stream_that_was_closed_cancelled_or_failed_is_not_kept():
    voice = ScriptedVoice(lambda text: [tone(1), 1, tone(1), EngineError("no")])
    cache = PhraseCache(voice, 10 * SECOND)
    async with aclosing(cache.stream("Hi")) as stream:
        await anext(stream)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(is_hit(cache, "Hi"), 0.5)
    with pytest.raises(EngineError):
        await is_hit(cache, "Hi")
    voice.script = lambda text: [tone(1)]
    assert not await is_hit(cache, "Hi")
    assert (len(voice.texts), voice.running) == (4, 0)


async def test_the_least_recently_used_phrase_goes_and_a_pinned_one_never():
    cache = PhraseCache(ScriptedVoice(lambda text: [tone(1)]), 3 * SECOND)
    await cache.pin("p")
    assert [await is_hit(cache, text) for text in "abacabp"] == [False, False, True, False, True, False, True]


@pytest.mark.parametrize(("text", "seconds"), [("word " * 30, 1), ("Hi", 4)])
async def test_long_text_and_long_audio_pass_through(text, seconds):
    cache = PhraseCache(ScriptedVoice(lambda text: [tone(1)] * seconds), 3 * SECOND)
    assert [await is_hit(cache, text), await is_hit(cache, text)] == [False, False]


async def test_a_preloaded_phrase_needs_no_engine_however_slow_that_has_been():
    phrase = "Sorry, Dr. Rao is out. I got no answer for you just now so please ask me again in a minute."
    voice = ScriptedVoice(changes_speed=True)
    tts = await with_phrase_cache(voice, settings('speech.phrases=["One moment."]'), [phrase, ""])
    tts.capabilities = voice.capabilities  # as the loader's wrapper has them
    voice.script = lambda text: [EngineError("down")]
    pace = Pace()
    pace.measure(10, 3.0)
    for text in (phrase, "One moment."):
        figures = (await hear(stream_of(text, tts, pace=pace))).figures
        assert (figures.first_packet_ms, figures.cached_chunks) == (0, figures.chunks)


@pytest.mark.parametrize("steps", [[EngineError("down")], itertools.repeat(tone(1))])
async def test_a_phrase_that_cannot_be_preloaded_is_only_a_warning(steps, capsys):
    await with_phrase_cache(ScriptedVoice(lambda text: steps), settings("speech.cache_mb=1"), ["Hello."])
    assert "not preloaded" in capsys.readouterr().out


async def test_a_size_of_zero_turns_it_off():
    voice = ScriptedVoice()
    assert await with_phrase_cache(voice, settings("speech.cache_mb=0"), ["Hello."]) is voice
    assert not voice.texts
