"""Reading a folder, finding the speech in it, and scoring what the server heard."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from antiphon.audio.pcm import CALL_RATE, to_wav
from antiphon.errors import AudioError
from antiphon.listen.vad.silero import Silero
from antiphon_app.bench.accuracy import error_rates
from antiphon_app.bench.clips import read_clips
from antiphon_app.bench.speech_bounds import speech_bounds
from tests.bench.scripted import quiet
from tests.support.recordings import recordings
from tests.support.voices import hum, loudness_model

SPEECH = np.concatenate([quiet(0.5), hum(1.2, rate=CALL_RATE), quiet(0.8)])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("antiphon_app.bench.clips._silero", lambda: SimpleNamespace(stream=loudness_model))
    for name in ("a.wav", "b.WAV"):
        (tmp_path / name).write_bytes(to_wav(SPEECH, CALL_RATE))
    return tmp_path


def test_a_plain_folder_takes_its_words_from_text_files(folder):
    (folder / "a.txt").write_text("Hello there\n", "utf-8-sig")
    (folder / "._a.wav").write_text("not audio")
    clips = read_clips(folder)
    assert [(clip.name, clip.text) for clip in clips] == [("a.wav", "Hello there"), ("b.WAV", None)]
    assert (clips[0].start_s, clips[0].end_s) == pytest.approx((0.5, 1.7), abs=0.011)


def test_a_manifest_chooses_the_recordings_and_may_give_their_edges(folder):
    row = {"file": "b.WAV", "text": "Hi", "speech_end_s": 1.0, "turn_end_s": 1.5, "speaker": "any"}
    (folder / "manifest.jsonl").write_text(json.dumps(row) + "\n\n")
    [clip] = read_clips(folder)
    assert (clip.text, clip.start_s, clip.end_s) == ("Hi", pytest.approx(0.5, abs=0.011), 1.5)


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("manifest.jsonl", b'{"file": "a.wav"}\n{"text": "x"}', "line 2: .*`file`"),
        ("manifest.jsonl", b'{"file": "gone.wav"}', "gone.wav does not exist"),
        ("manifest.jsonl", b'{"file": "a.wav", "speech_end_s": 99}', "a.wav has no speech from"),
        ("manifest.jsonl", b"", "holds no recordings"),
        ("c.wav", to_wav(quiet(1), CALL_RATE), "no speech was found in c.wav"),
        ("c.mp3", b"words", "c.mp3 is not audio"),
    ],
    ids=range(6),
)
def test_a_bad_folder_is_refused_by_the_name_of_the_file(folder, name, content, complaint):
    (folder / name).write_bytes(content)
    with pytest.raises(AudioError, match=complaint):
        read_clips(folder)


def test_the_end_of_human_speech_is_not_placed_late_which_would_flatter():
    silero = Silero()
    clips = recordings("requests", CALL_RATE, most=12)
    late = [speech_bounds(audio, silero)[1] - row["speech_end_s"] for row, audio in clips]
    assert -0.05 <= np.median(late) <= 0.011


@pytest.mark.parametrize(
    ("pairs", "by_word", "by_character"),
    [
        ([("set a timer for five minutes", "Set a timer for 5 minutes.")], 0, None),
        ([("turn on the light", "Turn off the light."), ("open the back door", None)], 0.625, None),
        ([("年假怎么申请？", "年假 怎么生请")], None, 0.1667),
        ([("turn on the light", None)], None, None),
        ([(None, "Anything.")], None, None),
    ],
)
def test_error_rates(pairs, by_word, by_character):
    turns = [SimpleNamespace(text=said, transcript=heard) for said, heard in pairs]
    assert error_rates(turns, "en") == {"word_error_rate": by_word, "character_error_rate": by_character}
