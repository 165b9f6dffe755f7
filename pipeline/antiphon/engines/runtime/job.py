"""What surrounds an engine call without being one of its arguments: urgency, identity and trace notes.

It travels in a context variable, so that the engine Protocols stay small enough to implement in ten lines.
"""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum

from antiphon.notes import Notes, add_to


class Urgency(IntEnum):
    """Who gets the next free core, lowest first."""

    UNDERRUN = 0  # audio that is about to run dry
    VERDICT = 1  # a paused reply waits to learn whether it was interrupted
    WAITING = 2  # a user waits for their first audio
    NORMAL = 3
    PARTIAL = 4
    BACKGROUND = 5  # work that no turn waits for


@dataclass(frozen=True)
class Voicing:
    """How one call or request wants to sound."""

    voice: str | None = None  # one of the engine's voices; None is the configured one
    speed: float = 1.0  # on top of tts.speed


@dataclass
class JobReport:
    """What became of a job, for the code that asked for it. Notes are for the trace alone."""

    queued_s: float = 0.0
    cached: bool = False
    fallback: str | None = None  # why the fallback engine served it, if it did


@dataclass
class Job:
    # Asked again at every step, because a reply's urgency changes as its buffer drains.
    urgency: Callable[[], Urgency] = lambda: Urgency.NORMAL
    request_id: str | None = None
    notes: Notes = field(default_factory=dict)
    voicing: Voicing = field(default_factory=Voicing)
    is_tool: bool = False
    uses_hotwords: bool = True
    alive_at: float = -math.inf  # the event loop's time at the engine's last sign of progress
    report: JobReport = field(default_factory=JobReport)

    def queued(self, seconds: float) -> None:
        self.report.queued_s += seconds
        add_to(self.notes, "queued_ms", seconds * 1000)

    def served_from_cache(self) -> None:
        self.report.cached = self.notes["cached"] = True

    def fell_back(self, reason: str | None) -> None:
        """Records that the fallback has the job, or with None that the primary has."""
        self.report.fallback = reason
        if reason is None:
            self.notes.pop("fallback", None)
        else:
            self.notes["fallback"] = reason

    @property
    def call_id(self) -> str | None:
        """A turn's request id is `CALL_ID-TURN`. Any other request stands for itself."""
        return self.request_id and (self.request_id.rpartition("-")[0] or self.request_id)


_current: ContextVar[Job] = ContextVar("job")


def current_job() -> Job:
    return _current.get(None) or Job()


@contextmanager
def working_on(job: Job) -> Iterator[Job]:
    token = _current.set(job)
    try:
        yield job
    finally:
        _current.reset(token)


def adopt_job(job: Job) -> None:
    """For the rest of this task. A generator needs this, since it may be closed from another context."""
    _current.set(job)


def note(**facts: str | int | float | bool) -> None:
    """Attach facts, such as token counts or retries, to this call's span in the trace."""
    current_job().notes.update(facts)


def still_working() -> None:
    """Put the deadline off, for an engine that is making progress but has nothing to yield yet."""
    current_job().alive_at = asyncio.get_running_loop().time()
