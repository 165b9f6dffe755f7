import base64
import gzip
import io
import json
import re
import wave

import pytest

from antiphon.errors import AntiphonError
from antiphon_app.viewer import page
from antiphon_app.viewer.page import write_page
from tests.viewer.records import BUDGET, bare, recorded, timed


def exported(records, folder):
    write_page(iter(records), folder / "traces.html", folder, BUDGET)
    html = (folder / "traces.html").read_text("utf-8")
    _, *calls = map(
        json.loads, re.findall(r'<script id="[\w-]+" type="application/json">([^<]*)</script>', html)
    )
    return [turn for call in calls for turn in json.loads(gzip.decompress(base64.b64decode(call)))["turns"]]


def test_markup_in_a_turn_cannot_end_the_data(tmp_path):
    record = bare() | {"transcript": "</script><!--<script>\u2028 你好 \\u003c"}
    assert exported([record], tmp_path)[0]["record"] == record


def test_beyond_the_cap_the_newest_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_TURNS", 2)
    assert [turn["number"] for turn in exported(map(timed, [5, 1, 9, 2, 7]), tmp_path)] == [9, 7]


def test_only_each_turns_own_stretch_of_a_recording_is_embedded_while_there_is_room(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_RECORDING_MB", 0.1)  # two seconds
    turns = exported([recorded(timed(turn), tmp_path, seconds=60) for turn in range(3)], tmp_path)
    assert ["clip" in turn for turn in turns] == [True, True, False]
    with wave.open(io.BytesIO(base64.b64decode(turns[0]["clip"]["wav"]))) as clip:
        assert (clip.getnframes() / clip.getframerate(), turns[0]["clip"]["zero_ms"]) == (0.9, 300)


def test_no_file_outside_the_recordings_folder_is_embedded(tmp_path):
    recorded(bare(), tmp_path, "call_a.jsonl")
    (private := tmp_path / "private.wav").write_bytes(b"private")
    (tmp_path / "recordings" / "link.wav").symlink_to(private)
    (tmp_path / "recordings" / "folder.wav").mkdir()
    inside = [
        "../private.wav",
        "..\\private.wav",
        "link.wav",
        "folder.wav",
        "call_a.jsonl",
        "\0.wav",
        "x" * 999,
    ]
    names = [str(private), "private.wav", None, 7, *(f"recordings/{name}" for name in inside)]
    records = [bare() | {"recording": {"file": name, "zero_ms": 0}} for name in names]
    assert ["clip" in turn for turn in exported(records, tmp_path)] == [False] * len(names)


def test_a_target_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(AntiphonError, match=r"cannot write .*traces\.html"):
        write_page([bare()], tmp_path / "absent" / "traces.html", tmp_path, BUDGET)
