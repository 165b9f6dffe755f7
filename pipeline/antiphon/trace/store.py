"""Writes traces and recordings to files of this process's own, on a thread, and deletes the expired ones."""

import json
import re
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import structlog

from antiphon.settings import TraceSettings
from antiphon.trace.record import Record

TEXT_FIELDS = ("transcript", "reply", "ignored")
RECORDINGS = "recordings"
OUR_FILES = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}\.jsonl|call_[0-9a-f]{16}\.(wav|steps\.jsonl)")

log = structlog.get_logger()


class TraceStore:
    def __init__(self, settings: TraceSettings) -> None:
        self.folder = settings.dir.expanduser()
        self.observers: list[Callable[[Record], None]] = []  # called on the writing thread
        self._settings = settings
        self._writer = ThreadPoolExecutor(1, "antiphon-traces")
        self._file: Path | None = None
        self._size = 0
        self._warned = False

    def write(self, record: Record) -> None:
        if not self._settings.text:
            record = record | dict.fromkeys(TEXT_FIELDS)
        self.defer(partial(self._append, record))
        for observe in self.observers:
            self.defer(partial(observe, record))

    def defer(self, work: Callable[[], None]) -> None:
        """Run `work` on the writing thread, in order. Whatever goes wrong there, calls carry on."""
        with suppress(RuntimeError):  # already closed
            self._writer.submit(self._attempt, work)

    def close(self) -> None:
        """Wait until everything is written."""
        self._writer.shutdown()

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except OSError as error:
            if not self._warned:
                log.warning(f"cannot write to {self.folder} ({error.strerror}); make room, or set traces.dir")
            self._warned = True
        except Exception:
            log.exception("a trace could not be handled")

    def _append(self, record: Record) -> None:
        line = json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode(errors="replace") + b"\n"
        now, path = datetime.now(UTC), self._file
        if path is None or self._size >= self._settings.file_mb * 1e6 or f"{now:%Y%m%d}" != path.name[:8]:
            path, self._size = self.folder / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.jsonl", 0
            self._delete_expired()
        self._file = None  # so that after a torn write the next record starts a file of its own
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("ab") as file:
                self._size += file.write(line)
        except OSError:
            if not self._size:
                path.unlink(missing_ok=True)
            raise
        self._file = path

    def _delete_expired(self) -> None:
        if self._settings.keep_days == "forever":
            return
        oldest = time.time() - self._settings.keep_days * 86_400
        for path in (*self.folder.glob("*"), *self.folder.glob(f"{RECORDINGS}/*")):
            with suppress(OSError):  # another server may get there first
                if OUR_FILES.fullmatch(path.name) and path.stat().st_mtime < oldest:
                    path.unlink()
