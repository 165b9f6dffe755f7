"""Which calls are taken, and how they are let go when the server stops."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import structlog
from starlette.types import ASGIApp, Receive, Scope, Send

from antiphon.engines.registry import STAGES
from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.settings import Settings
from antiphon.trace.vitals import CROWD
from antiphon.transport.protocol import Reason
from antiphon_app.calls.call import Call
from antiphon_app.server.limits import CHECK_EVERY_S, LIMITS
from antiphon_app.server.load import Load
from antiphon_app.server.refusals import (
    BUSY,
    STARTING,
    STATUS_OF_REASON,
    STOPPING,
    UNHEALTHY,
    Refusal,
    RefusedError,
)
from antiphon_app.server.sockets.listening import descriptor_limit
from antiphon_app.server.workers.board import Team
from antiphon_app.startup import Runtime

# Measured: see docs/performance.md.
LOCAL_CALLS_PER_CORE = 1.5
MOST_LOCAL_CALLS = 30
MOST_REMOTE_CALLS = 100  # they share one event loop, so only more workers raise this
TICK_S_PER_CALL, LONGEST_TICK_S = 0.0025, 0.02
DESCRIPTORS_PER_CALL = 6  # its own, and its engines' connections
HANGING_UP_S = 0.3  # for the last events to go out, once the time is up

log = structlog.get_logger()


def default_max_calls(has_local_engine: bool, cores: int) -> int:
    return min(int(LOCAL_CALLS_PER_CORE * cores), MOST_LOCAL_CALLS) if has_local_engine else MOST_REMOTE_CALLS


@dataclass
class Admission:
    settings: Settings
    runtime: Runtime | None = None  # none until the engines are warm
    calls: int = 0
    requests: int = 0  # requests that are not calls, but that a drain waits for
    closes_at: float = math.inf  # on the event loop's clock
    # From zero, or a rate would miss the first of each.
    refusals: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(STATUS_OF_REASON, 0)))
    limits_reached: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(LIMITS, 0)))
    cores: int = field(default_factory=cpu_quota)
    team: Team | None = None  # if this is one of several workers
    dial: Callable[[str, Mapping[str, Any]], Awaitable[Call]] | None = None  # if it can place calls
    load: Load = field(default_factory=Load)
    _descriptors: int = field(default_factory=descriptor_limit)
    _closing: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def max_calls(self) -> int:
        """Until the engines are loaded, the settings are all that tells whether they are local."""
        if self.runtime:
            has_local_engine = self.runtime.engines.any_is_local
        else:
            has_local_engine = not all(self.settings.engine_of(stage).provider.needs_url for stage in STAGES)
        return self.settings.server.max_calls or default_max_calls(has_local_engine, self.cores)

    @property
    def capacity(self) -> int:
        """The most calls that would be taken, as things are."""
        most = min(self.max_calls, self._descriptors // DESCRIPTORS_PER_CALL)
        return (
            int(min(most, self.load.capacity(self.calls, self.cores)))
            if self.settings.server.admit_by_load
            else most
        )

    @property
    def is_full(self) -> bool:
        ceiling = self.settings.server.max_calls
        return self.calls >= self.capacity or bool(self.team and ceiling and self.team.board.calls >= ceiling)

    def tick_s(self) -> float:
        """How often the callers' sockets are read; 0 is at once."""
        return min(self.calls * TICK_S_PER_CALL, LONGEST_TICK_S) if self.calls >= CROWD else 0

    @property
    def is_draining(self) -> bool:
        return self.closes_at < math.inf

    @property
    def trouble(self) -> str | None:
        return self.runtime.engines.trouble() if self.runtime else None

    def unready(self) -> Refusal | None:
        if self.is_draining:
            return STOPPING
        if self.runtime is None:
            return STARTING
        return UNHEALTHY if self.trouble else None

    def refusal(self) -> Refusal | None:
        """Why one more call would not be taken."""
        return self.unready() or (BUSY if self.is_full else None)

    @contextmanager
    def slot(self) -> Iterator[Runtime]:
        """Holds a place for one call, or raises RefusedError."""
        with self.team.board.locked() if self.team else nullcontext():
            if refusal := self.refusal():
                self.count(refusal)
                raise RefusedError(refusal)
            self._add_calls(1)
        try:
            assert self.runtime
            yield self.runtime
        finally:
            self._add_calls(-1)

    def _add_calls(self, change: int) -> None:
        self.calls += change
        if self.team:
            self.team.row.calls, self.team.row.is_full = self.calls, self.calls >= self.capacity

    def count(self, refusal: Refusal) -> None:
        self.refusals[refusal.reason] += 1

    def limit_reached(self, reason: Reason) -> None:
        if reason.code in LIMITS:
            self.limits_reached[reason.code] += 1
            log.info("limit reached", limit=reason.code)

    def counted(self, app: ASGIApp) -> ASGIApp:
        async def run(scope: Scope, receive: Receive, send: Send) -> None:
            is_crowded = self.requests >= self._descriptors // 8
            refusal = STOPPING if self.is_draining else BUSY if is_crowded else None
            self.requests += 1
            try:
                await (refusal.response() if refusal else app)(scope, receive, send)
            finally:
                self.requests -= 1

        return run

    def close_within(self, seconds: float) -> None:
        """Takes no more calls. Each one in progress watches `closes_at`, and ends itself by then."""
        self.closes_at = min(self.closes_at, asyncio.get_running_loop().time() + seconds)
        self._closing.set()

    async def drained(self) -> None:
        """Returns once the server has been told to close, and has nothing left to wait for."""
        await self._closing.wait()
        now = asyncio.get_running_loop().time
        while (self.calls or self.requests) and now() < self.closes_at + HANGING_UP_S:  # noqa: ASYNC110
            await asyncio.sleep(CHECK_EVERY_S)
