"""Appends trace records to a JSON Lines file of this process's own, off the event loop."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import structlog

from antiphon.settings import TraceSettings
from antiphon.trace.record import Record

TEXT_FIELDS = ("transcript", "reply")

log = structlog.get_logger()


class TraceStore:
    def __init__(self, settings: TraceSettings) -> None:
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.jsonl"
        self.path = settings.dir.expanduser() / name
        self._keeps_text = settings.text
        self._writer = ThreadPoolExecutor(1, "antiphon-traces")
        self._warned = False

    def write(self, record: Record) -> None:
        self._writer.submit(self._append, record if self._keeps_text else record | dict.fromkeys(TEXT_FIELDS))

    def close(self) -> None:
        """Wait until everything is written."""
        self._writer.shutdown()

    def _append(self, record: Record) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8", errors="replace", newline="\n") as file:
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
        except OSError as error:
            if not self._warned:
                log.warning(f"cannot write traces to {self.path.parent} ({error.strerror}); set traces.dir")
            self._warned = True
