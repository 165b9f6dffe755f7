import itertools
import json

import pytest

from tests.report.records import record, save, span, spoken_turn, traces


def export(capsys, tmp_path, records):
    traces(capsys, save(tmp_path / "a.jsonl", records), "--chrome", tmp_path / "chrome.json")
    events = json.loads((tmp_path / "chrome.json").read_text())["traceEvents"]
    return [event for event in events if event["ph"] == "X"], [e for e in events if e["ph"] == "M"]


@pytest.mark.virtual
async def test_every_span_is_a_slice_at_its_own_time(capsys, tmp_path):
    turn = await spoken_turn()
    slices, names = export(capsys, tmp_path, [turn])
    by_name = {each["name"]: each for each in slices}
    wait = by_name["first audio"]
    assert (wait["dur"], wait["args"]) == (round(turn["first_audio_ms"] * 1000), turn["stages"])
    for each in turn["spans"]:
        assert by_name[each["name"]]["ts"] - wait["ts"] == round(each["start_ms"] * 1000)
    assert names[0]["args"] == {"name": turn["call_id"]}


def test_slices_on_one_track_never_cross(capsys, tmp_path):
    spans = [span("synthesis", 0, 300), span("synthesis", 200, 500), span("synthesis", 400, None)]
    together = {"time": "2025-01-01T00:00:00Z", "spans": spans}
    records = [record(1, tts=9, fields=together), record(2, tts=9, fields=together), record(3, tts=9)]
    slices, _ = export(capsys, tmp_path, [*records, record(call_id="another", fields={"spans": spans})])
    assert len(slices) == 16
    assert min(each["ts"] for each in slices) >= 0
    for one, other in itertools.combinations(slices, 2):
        assert one["tid"] != other["tid"] or one["ts"] + one["dur"] <= other["ts"]
