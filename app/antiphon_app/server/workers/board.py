"""What the workers and their supervisor know of each other, in memory that they share."""

import ctypes
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SILENT_AFTER_S = 2.0


class Row(ctypes.Structure):
    """One worker's. Only it writes here, until it has died."""

    _fields_ = (
        ("calls", ctypes.c_int32),
        ("is_ready", ctypes.c_bool),
        ("is_full", ctypes.c_bool),
        ("beat_at", ctypes.c_double),  # when its event loop last ran, on the monotonic clock
    )

    @property
    def is_answering(self) -> bool:
        return bool(self.is_ready and time.monotonic() - self.beat_at < SILENT_AFTER_S)


class Board:
    def __init__(self, folder: Path, workers: int) -> None:
        self._file = os.open(folder / "board", os.O_RDWR | os.O_CREAT, 0o600)
        os.ftruncate(self._file, size := workers * ctypes.sizeof(Row))
        self.rows: list[Row] = list((Row * workers).from_buffer(mmap.mmap(self._file, size)))

    @property
    def calls(self) -> int:
        return sum(row.calls for row in self.rows)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of this lock when its holder dies."""
        os.lockf(self._file, os.F_LOCK, 0)
        try:
            yield
        finally:
            os.lockf(self._file, os.F_ULOCK, 0)


@dataclass(frozen=True)
class Team:
    """A worker's place among the others."""

    folder: Path  # the server's own, which no other user can open
    board: Board
    number: int
    secret: str  # stands in for the key, if there is none, so that all honour the same client secrets

    @property
    def row(self) -> Row:
        return self.board.rows[self.number]

    def socket_of(self, number: int) -> str:
        return str(self.folder / f"{number}.sock")
