"""Which calls are taken, and how they are let go when the server stops."""

import asyncio
import math
from collections import Counter
from dataclasses import dataclass, field

import structlog
from starlette.types import ASGIApp, Receive, Scope, Send

from antiphon.engines.registry import STAGES
from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.settings import Settings
from antiphon.transport.protocol import Reason
from antiphon_app.server.limits import CHECK_EVERY_S, LIMITS
from antiphon_app.server.refusals import BUSY, STARTING, STATUS_OF_REASON, STOPPING, UNHEALTHY, Refusal
from antiphon_app.startup import Runtime

# Measured: see docs/performance.md.
CALLS_PER_CORE = {"local": 1.5, "remote": 15}
CALLS_PER_PROCESS = 30  # they all share one event loop, so more cores do not raise this
HANGING_UP_S = 0.3  # for the last events to go out, once the time is up

log = structlog.get_logger()


def default_max_calls(has_local_engine: bool, cores: int) -> int:
    return min(int(CALLS_PER_CORE["local" if has_local_engine else "remote"] * cores), CALLS_PER_PROCESS)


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

    @property
    def max_calls(self) -> int:
        """Until the engines are loaded, the settings are all that tells whether they are local."""
        if self.runtime:
            has_local_engine = self.runtime.engines.any_is_local
        else:
            has_local_engine = not all(self.settings.engine_of(stage).provider.needs_url for stage in STAGES)
        return self.settings.server.max_calls or default_max_calls(has_local_engine, self.cores)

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
        return self.unready() or (BUSY if self.calls >= self.max_calls else None)

    def count(self, refusal: Refusal) -> None:
        self.refusals[refusal.reason] += 1

    def limit_reached(self, reason: Reason) -> None:
        if reason.code in LIMITS:
            self.limits_reached[reason.code] += 1
            log.info("limit reached", limit=reason.code)

    def counted(self, app: ASGIApp) -> ASGIApp:
        async def run(scope: Scope, receive: Receive, send: Send) -> None:
            self.requests += 1
            try:
                await (STOPPING.response() if self.is_draining else app)(scope, receive, send)
            finally:
                self.requests -= 1

        return run

    def close_within(self, seconds: float) -> None:
        """Takes no more calls. Each one in progress watches `closes_at`, and ends itself by then."""
        self.closes_at = min(self.closes_at, asyncio.get_running_loop().time() + seconds)

    async def drained(self) -> None:
        now = asyncio.get_running_loop().time
        while (self.calls or self.requests) and now() < self.closes_at + HANGING_UP_S:  # noqa: ASYNC110
            await asyncio.sleep(CHECK_EVERY_S)
