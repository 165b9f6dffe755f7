"""What a live page has not seen yet. The page keeps the cursor, so the server remembers nothing."""

import heapq
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from antiphon.errors import AntiphonError
from antiphon.trace.record import Record
from antiphon.trace.store import CALLS_SUFFIX
from antiphon_app.report.calls import CallEnd, parse_end
from antiphon_app.report.reading import SAMPLE, parse, read_lines, resaved_lines, trace_files
from antiphon_app.report.turns import TracedTurn, parse_turn

T = TypeVar("T")

MOST_TURNS = 10_000
BLOCK = 2**16
LONGEST_LINE = 2**22


def time_of(record: Record) -> str:
    return str(record.get("time") or "")


def live_files(folder: Path, suffix: str = ".jsonl") -> list[Path]:
    try:
        return [file for file in trace_files(folder, suffix) if file.name != SAMPLE]
    except AntiphonError:  # the folder comes with the first turn
        return []


def records_of_call(folder: Path, call_id: str, file_names: Collection[str]) -> list[Record]:
    records = []
    needle = (
        call_id.encode() if call_id.isascii() and call_id.isidentifier() else b""
    )  # as JSON must write it
    for file in (file for file in live_files(folder) if file.name in file_names):
        with suppress(AntiphonError):
            found = (parse(line, file, 0, _unsaid) for _, line in read_lines(file) if needle in line)
            records += [record for record in found if record and record["call_id"] == call_id]
    return records


def _unsaid(warning: str) -> None:
    """The page is told only how many lines were skipped."""


class Feed:
    """A cursor says how many bytes of each file have been read."""

    def __init__(self, folder: Path, cursor: Mapping[str, int]) -> None:
        self._folder, self._seen = folder.expanduser(), cursor
        self.cursor: dict[str, int] = {}
        self.skipped = 0
        self.has_newer_version = False

    def records(self) -> Iterator[Record]:
        return self._newest(lambda line, file: parse(line, file, 0, _unsaid), time_of)

    def turns(self) -> Iterator[tuple[TracedTurn, str]]:
        """Each with the name of its file."""

        def read(line: bytes, file: Path) -> tuple[TracedTurn, str] | None:
            return (turn, file.name) if (turn := parse_turn(line, file, 0, _unsaid)) else None

        return self._newest(read, lambda found: found[0].time or "")

    def ends(self) -> Iterator[CallEnd]:
        return self._newest(lambda line, _: parse_end(line), lambda end: end.started or "", CALLS_SUFFIX)

    def _newest(
        self, read: Callable[[bytes, Path], T | None], time: Callable[[T], str], suffix: str = ".jsonl"
    ) -> Iterator[T]:
        """Newest first, and one more than the page shows, so that it can tell when there are more."""
        merged = heapq.merge(
            *(self._unread(file, read) for file in reversed(live_files(self._folder, suffix))),
            key=time,
            reverse=True,
        )
        return itertools.islice(merged, MOST_TURNS + 1)

    def _unread(self, file: Path, read: Callable[[bytes, Path], T | None]) -> Iterator[T]:
        try:
            size, start = file.stat().st_size, self._seen.get(file.name, 0)
            self.cursor[file.name] = size
            if size == start:
                return
            resaved = resaved_lines(file)
            lines = (
                reversed(resaved) if resaved else _lines_backwards(file, start if start < size else 0, size)
            )
            for index, line in enumerate(lines):
                if record := self._parse(line, file, read):
                    yield record
                elif index == 0 and not resaved:  # no line end yet, so the rest may follow
                    self.cursor[file.name] -= len(line)
                elif line.strip():
                    self.skipped += 1
        except OSError:  # expired since it was listed
            self.cursor.pop(file.name, None)

    def _parse(self, line: bytes, file: Path, read: Callable[[bytes, Path], T | None]) -> T | None:
        try:
            return read(line, file)
        except AntiphonError:
            self.has_newer_version = True
            return None


def _lines_backwards(file: Path, start: int, end: int) -> Iterator[bytes]:
    """Opens the file for each block, since thousands of files may be part read at once."""
    rest = b""
    while end > start:
        begin = max(start, end - BLOCK)
        with file.open("rb") as stream:
            stream.seek(begin)
            rest, *lines = (stream.read(end - begin) + rest[:LONGEST_LINE]).split(b"\n")
        yield from reversed(lines)
        end = begin
    yield rest
