"""Reads the records that are added to a file or a folder, through rotation and half-written lines."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from antiphon.errors import AntiphonError
from antiphon.trace.record import Record
from antiphon_app.report.reading import Warn, parse, trace_files

HEAD = 256  # bytes, enough to tell a file from another that took its place


@dataclass
class Place:
    head: bytes = b""
    old_bytes: int = 0  # written before following began
    offset: int = 0  # of the first line that has not been read whole
    lines: int = 0


class Follower:
    """Holds no file open between polls, which on Windows would stop it from being deleted."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self._path, self._warn = path, warn
        self._places: dict[object, Place] = {}
        for identity, (file, size) in self._files().items():
            with suppress(OSError), file.open("rb") as stream:
                self._places[identity] = Place(stream.read(HEAD), size)

    def poll(self) -> Iterator[Record]:
        files = self._files()
        self._places = {identity: self._places.get(identity, Place()) for identity in files}
        for identity, (file, size) in files.items():
            with suppress(OSError):  # deleted since it was listed
                for number, line in self._new_lines(identity, file, size):
                    if record := parse(line, file, number, self._warn):
                        yield record

    def _new_lines(self, identity: object, file: Path, size: int) -> Iterator[tuple[int, bytes]]:
        place = self._places[identity]
        with file.open("rb") as stream:
            head, read = stream.read(HEAD), max(place.offset, place.old_bytes)
            if size < read or not head.startswith(place.head):
                place = self._places[identity] = Place()
            elif size == read:
                return
            place.head = head
            stream.seek(place.offset)
            for line in stream:
                if not line.endswith(b"\n"):
                    return
                place.offset += len(line)
                place.lines += 1
                if place.offset > place.old_bytes:
                    yield place.lines, line

    def _files(self) -> dict[object, tuple[Path, int]]:
        """By inode, where there is one, so that a renamed file is not read again."""
        files: dict[object, tuple[Path, int]] = {}
        with suppress(AntiphonError):  # the server makes the folder at its first turn
            for file in trace_files(self._path):
                with suppress(OSError):
                    status = file.stat()
                    files[status.st_ino or file] = file, status.st_size
        return files
