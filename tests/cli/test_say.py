import json
import subprocess
import sys
import threading
import wave
from contextlib import asynccontextmanager

import numpy as np
import pytest

from antiphon.errors import EngineError
from antiphon_app.cli import say, say_aloud
from antiphon_app.cli.main import main
from antiphon_app.terminal.sound.interface import Device
from tests.speak.voices import ScriptedVoice, length_s, tone

TEXT = "Your parcel left the depot, and 3 < 4."


@pytest.fixture
def voice(monkeypatch, tmp_path):
    scripted = ScriptedVoice(lambda text: [tone(length_s(text))])

    @asynccontextmanager
    async def open_voice(settings):
        yield scripted

    monkeypatch.setattr(say, "open_voice", open_voice)
    monkeypatch.chdir(tmp_path)
    return scripted


def length_ms(path):
    with wave.open(str(path)) as file:
        return round(file.getnframes() * 1000 / file.getframerate())


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("a.srt", "\n\n2\n00:00:01,500 --> 00:00:03,000\nand 3 < 4.\n\n"),
        ("a.vtt", "\n\n2\n00:00:01.500 --> 00:00:03.000\nand 3 &lt; 4.\n\n"),
    ],
)
def test_a_file_is_said_into_a_wav_with_subtitles(voice, tmp_path, capsys, name, ending):
    (tmp_path / "in.txt").write_text(TEXT, "utf-8-sig")
    assert main(["say", "--file", "in.txt", "--out", "a.wav", "--subtitles", name, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["audio_ms"] == length_ms(tmp_path / "a.wav") == 3000
    assert (tmp_path / name).read_text().endswith(ending)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["", "--json"], "no words"),
        (["*sighs*", "--out", "a.wav"], "no words"),
        ([TEXT, "--json", "--set", "speech.max_characters=10"], "speech.max_characters"),
        ([TEXT, "--json", "--preset", "huge"], "audiobook"),
        ([TEXT, "--out", "missing/a.wav"], "another --out"),
        ([TEXT, "--out", "."], "another --out"),
        ([TEXT, "--json", "--subtitles", "a.txt"], ".srt"),
        (["--file", "missing.txt", "--json"], "cannot read"),
        (["--file", sys.executable, "--json"], "is not text"),
        ([TEXT, "--out", "a.wav"], "it broke"),
    ],
)
def test_a_failure_is_one_line_and_leaves_the_old_file_alone(voice, tmp_path, capsys, arguments, reason):
    voice.script = lambda text: [tone(1), EngineError("tts: it broke")]
    (tmp_path / "a.wav").write_bytes(b"\xffold")
    assert main(["say", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"\xffold"]


class HastyLoudspeaker:
    """Takes audio far faster than it could be played."""

    def __init__(self):
        self.blocks, self._closed = [], threading.Event()

    def devices(self):
        return [Device("output", 0, "Speakers", "ALSA", 48_000, 1, is_default=True)]

    def play(self, device, channels, render):
        def run():
            while not self._closed.wait(0.002):
                self.blocks.append(np.frombuffer(render(1000, 0), np.float32))

        threading.Thread(target=run, daemon=True).start()
        return self

    def close(self):
        self._closed.set()


def test_with_no_file_it_is_played_to_the_end_at_the_rate_of_the_device(voice, monkeypatch, capfd):
    monkeypatch.setattr(say_aloud, "load_library", lambda: loudspeaker)
    loudspeaker = HastyLoudspeaker()
    assert main(["say", TEXT]) == 0
    assert np.count_nonzero(np.concatenate(loudspeaker.blocks)) == pytest.approx(3 * 48_000, abs=200)
    assert "3.0 s of speech" in capfd.readouterr().out


@pytest.mark.models
def test_the_real_voice_says_what_is_piped_in_and_nothing_else_is_loaded(tmp_path):
    unusable = ["--set=asr.model=/no/such/model", "--set=llm.model=/no/such/model"]
    command = [sys.executable, "-m", "antiphon_app", "say", "--json", f"--out={tmp_path}/a.wav", *unusable]
    figures = json.loads(subprocess.run(command, input=TEXT.encode(), capture_output=True, check=True).stdout)
    assert 0 < figures["first_packet_ms"] < figures["total_ms"]
    assert 2000 < figures["audio_ms"] == length_ms(tmp_path / "a.wav") < 6000
