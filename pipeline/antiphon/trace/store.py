"""Writes traces and recordings to files of this process's own, on a thread, and deletes the expired ones."""

import errno
import json
import math
import re
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import structlog

from antiphon.settings import TraceSettings
from antiphon.trace.record import Record

TEXT_FIELDS = ("transcript", "reply", "ignored")
RECORDINGS, CALLS = "recordings", "calls"
CALLS_SUFFIX = ".ndjson"  # so that a program which gathers every .jsonl file still gets only turns
OUR_FILES = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}\.(jsonl|ndjson)|call_[0-9a-f]{16}\.(wav|steps\.jsonl)")

LONGEST_TYPED, LONGEST_TEXT = 2000, 20_000  # characters that a stored record keeps
MOST_WAITING = 5000  # writes, behind a disk that has stalled
SURVEY_EVERY_S = 60
SURVEY_EVERY_SHARE = 0.02  # of the cap, since other processes write here too

log = structlog.get_logger()


def shortened(record: Record) -> Record:
    """A client can have one long text answered again and again, at almost no cost to itself."""
    spoken = record.get("source") in ("voice", "commit")
    limits = {"transcript": LONGEST_TEXT if spoken else LONGEST_TYPED, "reply": LONGEST_TEXT}
    too_long = {name: most for name, most in limits.items() if len(record.get(name) or "") > most}
    return record | {name: f"{record[name][:most]}…" for name, most in too_long.items()}


@dataclass
class _Log:
    """The file of a folder that is being written to."""

    folder: Path
    suffix: str
    file: Path | None = None
    size: int = 0


class TraceStore:
    def __init__(self, settings: TraceSettings) -> None:
        self.folder = settings.dir.expanduser()
        self.observers: list[Callable[[Record], None]] = []  # called on the writing thread
        self.call_observers: list[Callable[[Record], None]] = []
        self.lost_writes = 0
        self._settings = settings
        self._writer = ThreadPoolExecutor(1, "antiphon-traces")
        self._places = threading.Semaphore(MOST_WAITING)
        self._turns, self._calls = _Log(self.folder, ".jsonl"), _Log(self.folder / CALLS, CALLS_SUFFIX)
        self._failing: set[str] = set()  # the kinds of write that have failed in this outage
        self._room = self._unsurveyed_room = 0.0  # in bytes: under the cap, and before the next survey
        self._surveyed_at = -math.inf

    def write(self, record: Record) -> None:
        record = shortened(record) if self._settings.text else record | dict.fromkeys(TEXT_FIELDS)
        self.defer(partial(self._append, self._turns, record), "trace")
        for observe in self.observers:
            self.defer(partial(observe, record), "observer")

    def write_call(self, record: Record, has_turns: bool) -> None:
        """Takes the record of a call that has ended. One with no turns is only counted."""
        if has_turns:
            self.defer(partial(self._append, self._calls, record), "call")
        for observe in self.call_observers:
            self.defer(partial(observe, record), "observer")

    def defer(self, work: Callable[[], None], kind: str) -> None:
        """Runs `work` on the writing thread, in order. Whatever goes wrong there, calls carry on."""
        if not self._places.acquire(blocking=False):
            self._fail(kind, "the disk has stalled")
            return
        with suppress(RuntimeError):  # already closed
            self._writer.submit(self._attempt, work, kind)

    def claim(self, size: int) -> None:
        """Raises OSError unless the folder has room for this much more. For the writing thread."""
        if time.monotonic() > self._surveyed_at + SURVEY_EVERY_S or self._room > size > self._unsurveyed_room:
            self._survey()
        if size > self._room:
            raise OSError(errno.ENOSPC, "it has reached traces.max_mb")
        self._room, self._unsurveyed_room = self._room - size, self._unsurveyed_room - size

    def close(self) -> None:
        """Waits until everything is written."""
        self._writer.shutdown()

    def _attempt(self, work: Callable[[], None], kind: str) -> None:
        self._places.release()
        try:
            work()
        except OSError as error:
            self._fail(kind, str(error.strerror))
        except Exception:
            log.exception("a trace could not be handled")
        else:
            if kind in self._failing:
                self._failing.clear()

    def _fail(self, kind: str, why: str) -> None:
        if not self._failing:
            log.warning(f"cannot write to {self.folder} ({why}); make room, or set traces.dir")
        self._failing.add(kind)
        self.lost_writes += 1

    def _append(self, to: _Log, record: Record) -> None:
        line = json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode(errors="replace") + b"\n"
        now, path = datetime.now(UTC), to.file
        if path is None or to.size >= self._settings.file_mb * 1e6 or f"{now:%Y%m%d}" != path.name[:8]:
            path, to.size = to.folder / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}{to.suffix}", 0
        self.claim(len(line))
        to.file = None  # so that after a torn write the next record starts a file of its own
        to.folder.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("ab") as file:
                to.size += file.write(line)
        except OSError:
            if not to.size:
                path.unlink(missing_ok=True)
            raise
        to.file = path

    def _survey(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        used, most_mb = sum(self._sizes_of_unexpired()), self._settings.max_mb
        # Half of the disk's room, unless that would be too little to matter to anyone.
        cap = most_mb * 1e6 if most_mb else max((used + shutil.disk_usage(self.folder).free) / 2, 1e9)
        self._room, self._unsurveyed_room = cap - used, SURVEY_EVERY_SHARE * cap
        self._surveyed_at = time.monotonic()

    def _sizes_of_unexpired(self) -> Iterator[int]:
        """Deletes the others."""
        days = self._settings.keep_days
        oldest = -math.inf if days == "forever" else time.time() - days * 86_400
        for path in (
            *self.folder.glob("*"),
            *self.folder.glob(f"{RECORDINGS}/*"),
            *self.folder.glob(f"{CALLS}/*"),
        ):
            with suppress(OSError):  # another server may get there first
                if not OUR_FILES.fullmatch(path.name):
                    continue
                if (status := path.stat()).st_mtime < oldest:
                    path.unlink()
                else:
                    yield status.st_size
