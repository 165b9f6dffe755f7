"""What a live page has not seen yet. The page keeps the cursor, so the server remembers nothing."""

import heapq
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

from antiphon.errors import AntiphonError
from antiphon.trace.record import Record
from antiphon_app.report.reading import SAMPLE, parse, resaved_lines, trace_files

MOST_TURNS = 10_000
BLOCK = 2**16
LONGEST_LINE = 2**22


def time_of(record: Record) -> str:
    return str(record.get("time") or "")


class Feed:
    """A cursor says how many bytes of each file have been read."""

    def __init__(self, folder: Path, cursor: Mapping[str, int]) -> None:
        self._folder, self._seen = folder.expanduser(), cursor
        self.cursor: dict[str, int] = {}
        self.skipped = 0
        self.has_newer_version = False

    def records(self) -> Iterator[Record]:
        """Newest first, and one more than the page shows, so that it can tell when there are more."""
        try:
            files = [file for file in trace_files(self._folder) if file.name != SAMPLE]
        except AntiphonError:  # the folder comes with the first turn
            files = []
        merged = heapq.merge(*map(self._unread, reversed(files)), key=time_of, reverse=True)
        return itertools.islice(merged, MOST_TURNS + 1)

    def _unread(self, file: Path) -> Iterator[Record]:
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
                if record := self._parse(line, file):
                    yield record
                elif index == 0 and not resaved:  # no line end yet, so the rest may follow
                    self.cursor[file.name] -= len(line)
                elif line.strip():
                    self.skipped += 1
        except OSError:  # expired since it was listed
            self.cursor.pop(file.name, None)

    def _parse(self, line: bytes, file: Path) -> Record | None:
        try:
            return parse(line, file, 0, lambda _: None)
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
