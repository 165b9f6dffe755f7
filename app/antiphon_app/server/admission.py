"""Which calls are taken, and how they are let go when the server stops."""

import asyncio
import math
from collections import Counter
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Receive, Scope, Send

from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.settings import Settings
from antiphon_app.server.limits import CHECK_EVERY_S, LIMITS
from antiphon_app.server.refusals import BUSY, STARTING, STATUS_OF_REASON, STOPPING, UNHEALTHY, Refusal
from antiphon_app.startup import Runtime

# Measured: see docs/performance.md.
CALLS_PER_CORE = {"embedded": 1.5, "remote": 15}
CALLS_PER_PROCESS = 30  # they all share one event loop, so more cores do not raise this
HANGING_UP_S = 0.3  # for the last events to go out, once the time is up


def default_max_calls(settings: Settings, cores: int) -> int:
    is_remote = all(stage.is_remote for stage in (settings.asr, settings.llm, settings.tts))
    return min(int(CALLS_PER_CORE["remote" if is_remote else "embedded"] * cores), CALLS_PER_PROCESS)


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
    max_calls: int = field(init=False)

    def __post_init__(self) -> None:
        self.max_calls = self.settings.server.max_calls or default_max_calls(self.settings, cpu_quota())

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
