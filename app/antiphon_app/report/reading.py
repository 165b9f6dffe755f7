"""Finds trace files and reads their records, however an editor or a crash has left them."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from antiphon.errors import AntiphonError
from antiphon.text_files import decode_text, read_text
from antiphon.trace.record import VERSION, Record
from antiphon.trace.spans import is_number

SAMPLE = "sample.jsonl"
BUFFER = 2**18

REQUIRED: dict[str, Callable[[object], bool]] = {
    "version": lambda value: is_number(value) and value == VERSION,
    "call_id": lambda value: isinstance(value, str),
    "turn": lambda value: is_number(value) and value % 1 == 0,
    "outcome": lambda value: isinstance(value, str),
    "first_audio_ms": lambda value: value is None or is_number(value),
    "stages": lambda value: value is None or isinstance(value, dict),
}

Warn = Callable[[str], None]


def trace_files(path: Path, suffix: str = ".jsonl") -> list[Path]:
    """Oldest first. The repository's sample stands in only until there are real traces."""
    path = path.expanduser()
    try:
        if not path.is_dir():
            path.stat()
            return [path]
        files = sorted(file for file in path.iterdir() if file.suffix.lower() == suffix and file.is_file())
    except OSError as error:
        raise unreadable(path, error) from None
    return [file for file in files if file.name != SAMPLE] or files


def read_records(path: Path, warn: Warn) -> Iterator[Record]:
    """Every record in a file or a folder. Only the fields in `REQUIRED` are sure to be there."""
    for file in trace_files(path):
        for number, line in read_lines(file):
            if record := parse(line, file, number, warn):
                yield record


def read_lines(file: Path) -> Iterator[tuple[int, bytes]]:
    """Each line, with its number."""
    try:
        if (lines := resaved_lines(file)) is not None:
            yield from enumerate(lines, 1)
            return
        with file.open("rb", BUFFER) as stream:
            yield from enumerate(stream, 1)
    except OSError as error:
        raise unreadable(file, error) from None


def resaved_lines(file: Path) -> list[bytes] | None:
    """All of them, as UTF-8, if the file was saved in a way that a line feed does not divide."""
    with file.open("rb") as stream:
        first = stream.readline(BUFFER)
    if not (b"\0" in first[:4] or b"\r{" in first):
        return None
    return read_text(file).encode(errors="replace").split(b"\n")


def parse(line: bytes, file: Path, number: int, warn: Warn) -> Record | None:
    """None for a blank line, and for a torn or foreign one, which is reported."""
    if not (line := line.strip()):
        return None
    if (record := _decode(line)) is None and not decode_text(line).strip():
        return None
    if not isinstance(record, dict) or not record.keys() & (REQUIRED.keys() - {"version"}):
        torn = record is None and line.startswith(b"{")
        warn(f"{file}, line {number}: skipped, {'not a whole record' if torn else 'not a trace record'}")
        return None
    if is_number(version := record.get("version")) and version > VERSION:
        raise AntiphonError(
            f"{file}, line {number}: trace format version {version} is newer than this release reads "
            f"(version {VERSION}); upgrade antiphon"
        )
    for field, is_valid in REQUIRED.items():
        if field not in record or not is_valid(record[field]):
            warn(f"{file}, line {number}: skipped, '{field}' is {'wrong' if field in record else 'missing'}")
            return None
    record["stages"] = {stage: ms for stage, ms in (record["stages"] or {}).items() if is_number(ms)}
    return record


def unreadable(path: Path, error: OSError) -> AntiphonError:
    return AntiphonError(f"cannot read traces from {path} ({error.strerror}); name a trace file or folder")


def _decode(line: bytes) -> object:
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError):
        pass
    try:  # Slower, but it lets through NaN, half an emoji and text saved in a legacy encoding.
        value = json.loads(decode_text(line))
        return msgspec.json.decode(msgspec.json.encode(_encodable(value)))
    except (ValueError, RecursionError):
        return None


def _encodable(value: object) -> object:
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
