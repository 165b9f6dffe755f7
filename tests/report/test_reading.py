import json
import random

import pytest

from antiphon.errors import AntiphonError
from antiphon_app.report.following import Follower
from antiphon_app.report.reading import read_records, trace_files
from antiphon_app.report.turns import as_turn, read_turns
from tests.report.records import record, save

RECORDS = [record(n, llm=100.0 * n, fields={"transcript": "café\u2028日本"}) for n in (1, 2, 3)]
TEXT = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in RECORDS)


def read(path):
    """Both readers must agree, on the turns and on the warnings."""
    warnings, same = [], []
    records = list(read_records(path, warnings.append))
    assert list(read_turns(path, same.append)) == [as_turn(each) for each in records]
    assert warnings == same
    return records, warnings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n", " \t\r\n\r\n"])
def test_a_file_saved_again_reads_the_same(tmp_path, encoding, ending):
    (path := tmp_path / "a.jsonl").write_bytes(TEXT.replace("\n", ending).rstrip().encode(encoding))
    assert read(path) == (RECORDS, [])


def test_files_joined_with_their_byte_order_marks_read_as_one(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(TEXT.encode("utf-8-sig") * 2)
    assert read(path) == (RECORDS * 2, [])


@pytest.mark.parametrize(
    "line",
    [
        TEXT[:40],
        "12:00:01 the server started",
        "[1, 2]",
        "null",
        '{"version": 7, "name": "a package"}',
        "\0\0\0\0",
        "[" * 100_000,
        json.dumps(record(fields={"first_audio_ms": "soon"})),
        json.dumps(record(fields={"first_audio_ms": 10**400})),
        json.dumps(record(fields={"version": True})),
        json.dumps({key: value for key, value in record().items() if key != "outcome"}),
    ],
    ids=lambda line: repr(line[:30]),
)
def test_a_torn_or_foreign_line_is_skipped_with_its_number(tmp_path, line):
    (path := tmp_path / "a.jsonl").write_text(f"{TEXT}\n{line}\n{TEXT}", encoding="utf-8")
    records, [warning] = read(path)
    assert records == RECORDS * 2
    assert warning.startswith(f"{path}, line 5: skipped")


def test_bad_text_or_a_bad_figure_does_not_lose_the_turn(tmp_path):
    odd = record(llm=5, fields={"reply": "\ud83d", "metrics": {"asr_rtf": float("nan")}})
    legacy = json.dumps(record(llm=5, fields={"reply": "café"}), ensure_ascii=False).encode("cp1252")
    (path := tmp_path / "a.jsonl").write_bytes(json.dumps(odd).encode() + b"\n" + legacy)
    records, warnings = read(path)
    assert [each["stages"] for each in records] == [{"llm": 5}] * 2
    assert records[0]["metrics"] == {"asr_rtf": None}
    assert not warnings


@pytest.mark.parametrize("reader", [read_records, read_turns])
def test_a_newer_version_is_refused_by_name(tmp_path, reader):
    path = save(tmp_path / "a.jsonl", [record(), record(fields={"version": 2})])
    with pytest.raises(AntiphonError, match=r"line 2: trace format version 2 .* upgrade"):
        list(reader(path, print))


def test_the_sample_stands_in_only_until_there_are_traces(tmp_path):
    sample = save(tmp_path / "sample.jsonl", RECORDS)
    (tmp_path / "recordings").mkdir()
    save(tmp_path / "recordings" / "call.steps.jsonl", RECORDS)
    assert trace_files(tmp_path) == [sample]
    own = save(tmp_path / "own.jsonl", RECORDS)
    assert trace_files(tmp_path) == [own]
    assert trace_files(sample) == [sample]


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def test_following_gives_each_new_record_once_however_it_is_written(tmp_path):
    path, warnings, data = tmp_path / "a.jsonl", [], TEXT.encode() * 3
    old = len(TEXT.encode()) + 30  # it starts in the middle of a line
    path.write_bytes(data[:old])
    follower, seen, chance = Follower(tmp_path, warnings.append), [], random.Random(0)
    while (size := path.stat().st_size) < len(data):
        append(path, data[size : size + chance.randint(1, 60)])
        seen += follower.poll()
    assert (seen, warnings) == (RECORDS * 2, [])
    append(path, b"junk\n")
    assert not list(follower.poll())
    assert "line 10" in warnings[0]


def test_following_survives_rotation(tmp_path):
    folder = tmp_path / "not yet"
    follower = Follower(folder, pytest.fail)

    def turns():
        return [each["turn"] for each in follower.poll()]

    assert turns() == []
    folder.mkdir()
    first = save(folder / "a.jsonl", [record(1), record(2)])
    assert turns() == [1, 2]
    renamed = first.rename(folder / "b.jsonl")
    save(first, [record(3)])
    assert turns() == [3]
    renamed.unlink()
    save(first, [record(4), record(5)])  # emptied and written again between two polls
    assert turns() == [4, 5]
