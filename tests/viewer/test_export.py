import json
import re

import pytest

from antiphon.errors import AntiphonError
from antiphon_app.viewer import page
from antiphon_app.viewer.page import write_page
from tests.viewer.records import BUDGET, bare, recorded, timed


def exported(records, folder):
    write_page(iter(records), folder / "traces.html", folder, BUDGET)
    html = (folder / "traces.html").read_text("utf-8")
    return json.loads(re.search(r'<script id="data" type="application/json">([^<]*)</script>', html)[1])


def test_markup_in_a_turn_cannot_end_the_data(tmp_path):
    record = bare() | {"transcript": "</script><!--<script>\u2028 你好 \\u003c"}
    assert exported([record], tmp_path)["records"] == [record]


def test_beyond_the_cap_the_newest_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_TURNS", 2)
    data = exported(map(timed, [5, 1, 9, 2, 7]), tmp_path)
    assert ([record["turn"] for record in data["records"]], data["most_turns"]) == ([9, 7, 5], 2)


def test_the_newest_recordings_that_fit_are_embedded(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_RECORDING_MB", 0.5)  # ten seconds
    lengths = {1: 4, 2: 4, 3: 20, 4: 4}
    records = [recorded(timed(turn), tmp_path, f"{turn}.wav", seconds) for turn, seconds in lengths.items()]
    assert list(exported(records, tmp_path)["recordings"]) == ["recordings/4.wav", "recordings/2.wav"]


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
    assert exported(records, tmp_path)["recordings"] == {}


def test_a_target_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(AntiphonError, match=r"cannot write .*traces\.html"):
        write_page([bare()], tmp_path / "absent" / "traces.html", tmp_path, BUDGET)
