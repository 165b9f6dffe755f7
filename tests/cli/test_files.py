"""Files as people save them, disks that fill, and text that must stay text in a terminal."""

import asyncio
import errno
import json
import wave
from pathlib import Path

import numpy as np
import pytest
from structlog.testing import capture_logs

from antiphon.audio.pcm import CALL_RATE, from_pcm16, to_wav
from antiphon.config import load_settings
from antiphon.errors import AntiphonError
from antiphon.settings import TraceSettings
from antiphon.trace.recorder import Recorder
from antiphon.trace.store import TraceStore
from antiphon_app.cli.main import main
from antiphon_app.cli.say_files import _as_srt_text
from antiphon_app.output_files import replacing
from antiphon_app.report.reading import read_records
from antiphon_app.simulate import asking, long_recording
from antiphon_app.viewer.feed import Feed
from tests.report.records import record
from tests.support.engine_server import chat, engine_server, transcription
from tests.support.server import remote_settings
from tests.support.voices import hum, loudness_model, quiet

TEXT = "Café costs £5"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    config, traces = tmp_path / "a.toml", tmp_path / "a.jsonl"
    config.write_text(f'[llm]\ngreeting = "{TEXT}"\n', encoding, newline=newline)
    line = json.dumps(record(fields={"reply": TEXT}), ensure_ascii=False)
    traces.write_text(f"{line}\n{line}\n", encoding, newline=newline)
    assert load_settings([str(config)], environ={}).llm.greeting == TEXT
    for records in (read_records(traces, pytest.fail), Feed(tmp_path, {}).records()):
        assert [one["reply"] for one in records] == [TEXT] * 2


def test_letter_case_does_not_matter_in_a_choice():
    given = ["log.level=INFO", "asr.engine=Embedded", "traces.keep_days=Forever", "llm.greeting=INFO"]
    settings = load_settings(overrides=given, environ={})
    assert (settings.log.level, settings.asr.engine, settings.llm.greeting) == ("info", "embedded", "INFO")


def test_a_failed_write_keeps_the_older_file(tmp_path):
    (path := tmp_path / "a.html").write_text("older")
    with pytest.raises(AntiphonError, match=r"a\.html \(full\)"), replacing(path, "--html") as file:
        file.write(b"new")
        raise OSError(errno.ENOSPC, "full")
    assert [one.read_text() for one in tmp_path.iterdir()] == ["older"]


def test_each_outage_has_one_warning_and_a_recording_keeps_its_timing(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "full")

    store = TraceStore(TraceSettings(dir=tmp_path))
    monkeypatch.setattr(store._writer, "submit", lambda work, *arguments: work(*arguments))
    recorder, room = Recorder(store, "call_0123456789abcdef"), [True, False, False, True, False, True]
    with capture_logs() as logs:
        for has_room in room:
            with monkeypatch.context() as disk:
                has_room or disk.setattr(Path, "open", full)
                recorder.heard(np.full(CALL_RATE, 0.5, np.float32))
    with wave.open(str(tmp_path / recorder.file)) as file:
        seconds = from_pcm16(file.readframes(10**6))[::2].reshape(-1, CALL_RATE)
    assert (len(logs), store.lost_writes, seconds.any(axis=1).tolist()) == (2, 3, room)


def test_a_folder_at_its_cap_loses_nothing_that_it_holds(tmp_path):
    store = TraceStore(TraceSettings(dir=tmp_path, max_mb=0.01))
    for turn in range(20):
        store.write(record(turn, fields={"transcript": "x" * 100_000}))
    store.close()
    kept = [one["turn"] for one in read_records(tmp_path, pytest.fail)]
    assert (kept, store.lost_writes) == ([0, 1, 2, 3], 16)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<font color=red>a</font> {\\an8}b", "＜font color=red>a＜/font> ｛\\an8}b"),
        ("1 < 2 {x y}", "1 < 2 {x y}"),
    ],
)
def test_a_subtitle_holds_no_tags(text, shown):
    assert _as_srt_text(text) == shown


async def test_a_long_recording_is_transcribed_in_pieces_and_shown_as_text(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(asking, "LONGEST_PLAYED_S", 10)
    monkeypatch.setattr(long_recording.Silero, "stream", lambda _: loudness_model())
    (tmp_path / "long.wav").write_bytes(to_wav(np.concatenate([hum(5), quiet(70), hum(5)]), 16_000))
    async with engine_server() as engines:
        engines.transcription, engines.chat = transcription("one\x1b[2J"), chat("Yes\x1b]0;x.")
        given = [f"--set={one}" for one in (*remote_settings(engines.base_url), f"traces.dir={tmp_path}")]
        assert await asyncio.to_thread(main, ["ask", str(tmp_path / "long.wav"), *given]) == 0
    shown = capsys.readouterr()
    assert shown.out.count("one") == 2 and "\x1b" not in shown.out and "1.3 of 1.3 minutes" in shown.err
