"""The real speech model, alone and inside the detector on recorded speech."""

import subprocess
import sys

import numpy as np
import pytest

from antiphon.audio.resample import resample
from antiphon.engines.runtime.onnx_session import open_session
from antiphon.errors import ModelError
from antiphon.listen.vad.detector import VoiceDetector
from antiphon.listen.vad.silero import WINDOW, Silero, _model_file, _Stream
from antiphon.listen.vad.silero_graph import one_window_graph
from tests.support.real_models import steady_voice
from tests.support.recordings import recordings
from tests.support.voices import RATE, hiss, hum, quiet, stretches


@pytest.fixture(scope="module")
def silero():
    return Silero()


def bounds(row):
    return row["speech_start_s"], row.get("turn_end_s") or row["speech_end_s"]


def at_level(row, audio, level_db):
    start, end = bounds(row)
    return audio * np.float32(10 ** (level_db / 20) / audio[int(start * RATE) : int(end * RATE)].std())


def listen(silero, *parts, over=None):
    audio = np.concatenate(parts)
    room = np.resize(hiss(3, -66) if over is None else over, len(audio))
    return stretches(VoiceDetector(silero.stream()), audio + room)


def test_the_rewritten_graph_agrees_with_the_original():
    original, rewritten = open_session(_model_file()), open_session(_model_file(), load=one_window_graph)
    h = c = np.zeros((1, 128), np.float32)
    for window in np.concatenate([hum(0.72), hiss(0.36, -30)]).reshape(-1, 576):
        expected = original.run(None, {"input": window[None], "h": h[None], "c": c[None]})
        _, h, c = got = rewritten.run(None, {"input": window, "h": h, "c": c})
        for ours, theirs in zip(got, expected, strict=True):
            assert ours.ravel() == pytest.approx(theirs.ravel(), abs=1e-3)


def test_calls_do_not_share_state(silero):
    windows = hum(0.64).reshape(-1, WINDOW)
    alone = list(map(silero.stream(), windows))
    one, other = silero.stream(), silero.stream()
    interleaved = [(other(hiss(0.032, -20)), one(window))[1] for window in windows]
    assert interleaved == alone


@pytest.mark.parametrize("sound", [quiet(3), hiss(3, -66), hiss(3, -20)], ids=["zeros", "faint", "loud"])
def test_silence_and_hiss_are_not_a_voice(silero, sound):
    assert listen(silero, sound, over=quiet(1)) == []


def test_loading_does_not_import_the_recogniser():
    code = "import sys, antiphon.listen.vad.silero as s; s.Silero(); sys.exit('ctranslate2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_missing_model_names_the_fix(monkeypatch):
    monkeypatch.setattr("antiphon.listen.vad.silero.find_spec", lambda _: None)
    with pytest.raises(ModelError, match="reinstall faster-whisper"):
        Silero()


@pytest.mark.parametrize("name", ["requests", "turns", "orders", "interruptions", "acknowledgements"])
def test_recorded_speech_is_heard_and_its_end_is_found(silero, name):
    errors = []
    for row, audio in recordings(name, most=15):
        found = listen(silero, quiet(1), audio, quiet(0.5))
        assert found, row["file"]
        errors.append(abs(found[-1][1] - 1 - bounds(row)[1]))
    assert np.median(errors) < 0.05


def test_quiet_words_are_heard_after_a_loud_request(silero):
    request = at_level(*recordings("orders", most=1)[0], -20)
    for row, audio in recordings("interruptions", most=11):
        found = listen(silero, request, at_level(row, audio, -35), quiet(0.3))
        assert found[-1][1] > len(request) / RATE + row["speech_start_s"], row["file"]


def test_turns_end_in_every_background_noise(silero):
    late = []
    for _, noise in recordings("background"):
        for row, audio in recordings("requests", most=4):
            room = noise * np.float32(10 ** (-33 / 20) / noise.std())
            found = listen(silero, quiet(1.5), at_level(row, audio, -23), quiet(3), over=room)
            late.append(found[-1][1] - 1.5 - bounds(row)[1] > 0.3)
    assert np.mean(late) <= 0.1


def test_turns_end_over_a_second_talker(silero):
    sentences = [
        at_level(row, audio, -38)[int(row["speech_start_s"] * RATE) : int(row["speech_end_s"] * RATE)]
        for row, audio in recordings("mandarin", most=4)
    ]
    late = []
    for row, audio in recordings("requests", most=10):
        found = listen(
            silero, quiet(1.5), at_level(row, audio, -23), quiet(4), over=np.concatenate(sentences)
        )
        late.append(found[-1][1] - 1.5 - bounds(row)[1] > 0.3)
    assert np.mean(late) <= 0.2


@pytest.mark.models
async def test_synthetic_speech_is_heard_after_a_louder_voice(silero, scheduler):
    tts = steady_voice(scheduler)

    async def say(text):
        parts = [speech async for speech in tts.stream(text)]
        return resample(np.concatenate([part.samples for part in parts]), parts[0].rate, RATE)

    request, answer = await say("Don't send it until the morning."), await say("No.")
    found = listen(silero, request, quiet(1), answer * np.float32(10 ** (-15 / 20)), quiet(0.5))
    assert found[0][0] < 0.15
    assert found[-1][0] == pytest.approx(len(request) / RATE + 1, abs=0.15)


def test_a_still_room_rests_the_model_and_the_first_sound_wakes_it():
    class Counting:
        runs = 0

        def run(self, _, feed):
            self.runs += 1
            return np.zeros(1), feed["h"], feed["c"]

    model = Counting()
    stream, hiss = _Stream(model), np.random.default_rng(0).normal(0, 5e-4, (300, WINDOW)).astype(np.float32)
    for window in hiss:
        stream(window)
    rested = model.runs
    stream(hiss[0] + 1e-3 * np.sin(np.arange(WINDOW, dtype=np.float32) * 0.2))
    assert rested < 30 and model.runs == rested + 1
