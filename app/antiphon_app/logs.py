"""Structured logs on standard error. What people say is left out unless `log.text` is set."""

import logging
import sys
from contextlib import suppress
from typing import TextIO

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from antiphon.printable import printable
from antiphon.settings import LogSettings
from antiphon.trace.store import TEXT_FIELDS


class _Printer(structlog.PrintLogger):
    """Losing the log, to a full disk or a reader that has gone, must not fail a call or stop a shutdown."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def configure_logs(settings: LogSettings, calls: bool = True, stream: TextIO | None = None) -> None:
    """A command that shows its one call by itself turns `calls` off."""

    def censor(_: WrappedLogger, __: str, entry: EventDict) -> EventDict:
        if not calls and "outcome" in entry:
            raise structlog.DropEvent
        entry["event"] = printable(entry["event"])
        return {key: value for key, value in entry.items() if settings.text or key not in TEXT_FIELDS}

    stream = stream or sys.stderr
    renderer: Processor = structlog.processors.JSONRenderer()
    if settings.format == "console":
        renderer = structlog.dev.ConsoleRenderer(
            colors=stream.isatty() and sys.platform != "win32",
            repr_native_str=True,  # so that a line break in someone's words cannot forge an entry
            pad_event_to=0,
            pad_level=False,
            exception_formatter=structlog.dev.plain_traceback,
        )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            censor,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(
                "%H:%M:%S" if settings.format == "console" else "iso", utc=False
            ),
            structlog.processors.format_exc_info,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=lambda *_: _Printer(stream),
    )
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # its retries come before our one line
