"""The streaming that XTTS and Spark share, with a model that needs no torch."""

import asyncio
import itertools
import random
import weakref
from contextlib import aclosing

import numpy as np
import pytest

from antiphon.engines.capabilities import VoiceTraits
from antiphon.engines.runtime.job import Job, Voicing, working_on
from antiphon.engines.tts.shared.token_voice import CROSS_FADE_S, Framing, TokenVoice, pieces, windows
from antiphon.errors import EngineError

RATE, HOP = 16_000, 320
FRAMING = Framing(RATE, HOP, first=10, lookahead=4)


def tone(frames):
    return (0.3 * np.cos(np.arange(frames * HOP) * 0.01)).astype(np.float32)


class Written:
    """Writes `audio` a frame at a time. `drift` is how much each decoding differs from the one before."""

    def __init__(self, audio, step_s=0.0, drift=0.0):
        self.audio, self.step_s, self.drift = audio, step_s, drift
        self.frames, self.now, self.rendered = 0, 0.0, []

    @property
    def is_whole(self):
        return self.frames * HOP == len(self.audio)

    def advance(self):
        self.frames += 1
        self.now += self.step_s

    def render(self, start, stop):
        assert stop <= self.frames - (0 if self.is_whole else FRAMING.lookahead)
        self.rendered.append(stop - start)
        return self.audio[start * HOP : stop * HOP] + np.float32(self.drift * (len(self.rendered) % 2))


class Model:
    framing, traits = FRAMING, VoiceTraits("one", frozenset({"two"}))

    def __init__(self, audio):
        self.audio, self.asked, self.alive = audio, [], weakref.WeakSet()

    def fits(self, text):
        return len(text) <= 20

    def begin(self, text, voicing):
        self.asked.append((text, voicing))
        self.alive.add(utterance := Written(self.audio))
        return utterance


def audible_windows(utterance):
    return [(utterance.now, part) for part in windows(utterance, FRAMING, lambda: utterance.now) if len(part)]


@pytest.mark.parametrize("frames", [0, 1, 10, 11, 15, 16, 17, 30, 333])
def test_the_windows_add_up_to_the_whole(frames):
    parts = [np.zeros(0), *(part for _, part in audible_windows(Written(tone(frames))))]
    np.testing.assert_allclose(np.concatenate(parts), tone(frames), atol=1e-6)


def test_decodings_that_disagree_are_joined_without_a_click():
    audio = np.concatenate([part for _, part in audible_windows(Written(tone(200), drift=0.2))])
    assert np.abs(np.diff(audio - tone(200))).max() == pytest.approx(0.2 / (CROSS_FADE_S * RATE), rel=0.02)


@pytest.mark.parametrize("times_real_time", [1.3, 2, 5, 50])
def test_windows_grow_to_a_second_and_each_is_ready_before_the_last_has_played(times_real_time):
    made = audible_windows(Written(tone(600), step_s=HOP / RATE / times_real_time))
    seconds = [len(part) / RATE for _, part in made]
    played_by = made[0][0] + np.cumsum(seconds)
    assert seconds[:-1] == sorted(seconds[:-1])
    assert (seconds[0], seconds[-2]) == (0.2, 1.0)
    assert all(ready <= due for (ready, _), due in zip(made[1:], played_by, strict=False))


async def test_silence_at_the_edges_gives_way_to_one_pause_and_does_not_grow_the_first_window(scheduler):
    quiet = np.zeros(30 * HOP, np.float32)
    voice = TokenVoice(Model(np.concatenate([quiet, tone(60), quiet[: 3 * HOP]])), scheduler)
    parts = [speech.samples async for speech in voice.stream("Hello.")]
    assert len(parts[0]) == FRAMING.first * HOP
    assert sum(map(len, parts)) == pytest.approx(60 * HOP + 0.25 * RATE, abs=50)


async def test_long_text_is_said_piece_by_piece_in_the_voice_asked_for(scheduler):
    model, voicing = Model(tone(5)), Voicing("two", 1.5)
    with working_on(Job(voicing=voicing)):
        assert [
            speech async for speech in TokenVoice(model, scheduler).stream("One, and two. Three, and four.")
        ]
    assert model.asked == [("One, and two. ", voicing), ("Three, and four.", voicing)]


def test_pieces_fit_and_lose_no_word():
    chance = random.Random(0)
    for _ in range(200):
        text = "".join(
            chance.choices(["word", "年假", " ", " ", ", ", ". ", "。", "x" * 40], k=chance.randrange(60))
        )
        cut = list(pieces(text, lambda piece: len(piece) <= 30))
        assert all(len(piece) <= 30 and any(map(str.isalnum, piece)) for piece in cut)
        assert list(filter(str.isalnum, itertools.chain(*cut))) == list(filter(str.isalnum, text))


async def test_closing_the_stream_stops_the_model_and_drops_its_state(scheduler):
    model = Model(tone(500))
    async with aclosing(TokenVoice(model, scheduler).stream("Hello.")) as stream:
        await anext(stream)
        await asyncio.sleep(0.01)
        assert [utterance.frames for utterance in model.alive] == [15]
    assert not model.alive


@pytest.mark.parametrize(("kind", "fix"), [("ValueError", "tts.model"), ("OutOfMemoryError", "GPU's memory")])
async def test_a_failure_names_its_fix_and_not_the_text(scheduler, monkeypatch, kind, fix):
    def fail(_):
        raise type(kind, (Exception,), {})("my secret")

    monkeypatch.setattr(Written, "advance", fail)
    with pytest.raises(EngineError, match=f"{kind}.*{fix}") as failure:
        await anext(TokenVoice(Model(tone(5)), scheduler).stream("my secret"))
    assert "secret" not in str(failure.value)
