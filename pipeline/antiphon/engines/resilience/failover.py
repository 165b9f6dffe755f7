"""One request, given to one engine after another until something comes out."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

import structlog

from antiphon.engines.capabilities import Capabilities
from antiphon.engines.resilience.breaker import Breaker
from antiphon.engines.resilience.deadline import Deadline
from antiphon.engines.runtime.job import Job, current_job, note
from antiphon.errors import ContextOverflowError, EngineError, RequestError, describe

E = TypeVar("E")
T = TypeVar("T")

RETRY_AFTER_S = 0.1

log = structlog.get_logger()


def as_named(name: str, message: str) -> str:
    """An adapter's `message` names its stage's settings. Those of `fallback.tts` are not those of `tts`."""
    stage = name.rpartition(".")[2]
    return re.sub(rf"(?<![^\s(`]){stage}(?=:\s|\.[a-z])", name, message)


@dataclass(eq=False)
class Candidate(Generic[E]):
    """An engine that a request may go to."""

    name: str  # its section of the settings: tts or fallback.tts, say
    engine: E
    deadline: Deadline
    capabilities: Capabilities
    breaker: Breaker | None = None

    @property
    def fault(self) -> str | None:
        return self.breaker.reason if self.breaker else None

    async def stream(
        self, ask: Callable[[E], AsyncGenerator[T, None]], extra_s: float
    ) -> AsyncGenerator[T, None]:
        """A quick failure is tried once more, unless some of the answer is out or the engine would refuse."""
        now = asyncio.get_running_loop().time
        began = now()
        may_retry = self.capabilities.repeatable
        while True:
            job = replace(current_job())  # a straggler's signs of life must not count for the next attempt
            try:
                async with aclosing(self.deadline.watch(partial(ask, self.engine), job, extra_s)) as pieces:
                    async for piece in pieces:
                        may_retry = False
                        yield piece
            except (ContextOverflowError, RequestError):
                raise
            except Exception as raised:
                error = self._as_engine_error(raised)
                if not (may_retry and self._is_worth_retrying(error, now() - began)):
                    if self.breaker and not error.blames_request:
                        self.breaker.open(str(error))
                    raise error from error.__cause__
                note(retried=str(error))
                may_retry = False
                await asyncio.sleep(max(RETRY_AFTER_S, error.retry_after_s))
            else:
                if self.breaker and not job.report.cached:
                    self.breaker.served()
                return

    def _is_worth_retrying(self, error: EngineError, spent_s: float) -> bool:
        if error.retry_after_s > RETRY_AFTER_S:  # a fallback is better than waiting
            return (
                error.may_pass and not self.breaker and spent_s + error.retry_after_s < self.deadline.seconds
            )
        return error.may_pass and spent_s < self.deadline.seconds / 2

    async def passes(self, request: Callable[[], AsyncGenerator[object, None]]) -> bool:
        if self.deadline.has_stragglers:
            return False  # a probe would only hang another thread
        try:
            async with aclosing(self.deadline.watch(request, Job())) as pieces:
                await anext(pieces, None)
        except Exception as error:
            log.debug("an engine failed its probe", engine=self.name, reason=describe(error))
            return False
        return True

    def _as_engine_error(self, raised: Exception) -> EngineError:
        if isinstance(raised, EngineError):
            raised.args = (as_named(self.name, str(raised)),)
            return raised
        error = EngineError(f"{self.name}: {describe(raised)}")
        error.__cause__ = raised
        return error


class Failover(Generic[E]):
    """A stage's engine, and its fallback if it has one."""

    def __init__(self, primary: Candidate[E], fallback: Candidate[E] | None = None) -> None:
        self.primary = primary
        self.fallback = fallback

    def in_order(self, spare_primary: bool = False) -> Sequence[Candidate[E]]:
        """An engine whose breaker is open comes last: it is still better than no answer."""
        if self.fallback is None:
            return [self.primary]
        wished = [self.fallback, self.primary] if spare_primary else [self.primary, self.fallback]
        return sorted(wished, key=lambda candidate: candidate.fault is not None)

    async def stream(
        self,
        ask: Callable[[E], AsyncGenerator[T, None]],
        extra_s: float = 0,
        spare_because: str | None = None,
    ) -> AsyncGenerator[T, None]:
        """`extra_s` is added to the deadline. With a `spare_because`, the fallback is asked first."""
        order = self.in_order(spare_because is not None)
        reason = self.primary.fault or spare_because or ""
        failures: list[EngineError] = []
        for candidate in order:
            has_begun = False
            why = str(failures[0]) if failures else reason
            current_job().fell_back(why if candidate is self.fallback else None)
            try:
                async with aclosing(candidate.stream(ask, extra_s)) as pieces:
                    async for piece in pieces:
                        has_begun = True
                        yield piece
                return
            except EngineError as error:
                if has_begun or len(order) == 1 or isinstance(error, ContextOverflowError):
                    raise
                failures.append(error)
        raise EngineError(". Then ".join(map(str, failures))) from failures[-1]
