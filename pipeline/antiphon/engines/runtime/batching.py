"""Gathers the requests of different calls into batches, without making a lone call wait."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from antiphon.engines.runtime.job import Job, current_job, working_on
from antiphon.tasks import Signal

In = TypeVar("In")
Out = TypeVar("Out")

COMPANY_S = 1.0  # a call is alone if no other has asked for this long


@dataclass(eq=False)
class _Request(Generic[In, Out]):
    item: In
    job: Job
    asked_at: float
    result: asyncio.Future[Out]


class Batcher(Generic[In, Out]):
    """`run` gives a result for each item. A batch starts when it has `size` items or has waited `wait_s`."""

    def __init__(self, run: Callable[[list[In]], Awaitable[Sequence[Out]]], size: int, wait_s: float) -> None:
        self._run = run
        self._size = size
        self._wait_s = wait_s
        self._waiting: list[_Request[In, Out]] = []
        self._arrived = Signal()
        self._asked_at: dict[str, float] = {}  # by call, recently
        self._working: asyncio.Task[None] | None = None

    async def submit(self, item: In) -> Out:
        loop, job = asyncio.get_running_loop(), current_job()
        if self._is_alone(job.call_id, loop.time()):
            return (await self._run([item]))[0]
        request = _Request[In, Out](item, job, loop.time(), loop.create_future())
        self._waiting.append(request)
        self._arrived.notify()
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work(), context=contextvars.Context())
        try:
            return await request.result
        finally:
            if request in self._waiting:
                self._waiting.remove(request)

    def _is_alone(self, call: str | None, now: float) -> bool:
        self._asked_at = {other: at for other, at in self._asked_at.items() if now - at < COMPANY_S}
        if call:
            self._asked_at[call] = now
        return not self._waiting and not self._asked_at.keys() - {call}

    async def _work(self) -> None:
        """One batch at a time, so that the next one fills while it runs."""
        while self._waiting:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(r.asked_at for r in self._waiting) + self._wait_s):
                    await self._arrived.until(lambda: len(self._waiting) >= self._size)
            self._waiting.sort(key=lambda request: request.job.urgency())
            batch, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
            if batch:
                await self._answer(batch)

    async def _answer(self, batch: list[_Request[In, Out]]) -> None:
        now = asyncio.get_running_loop().time
        for request in batch:
            request.job.notes["batch_size"] = len(batch)
            request.job.queued(now() - request.asked_at)
        try:
            with working_on(Job(lambda: min(r.job.urgency() for r in batch), batch[0].job.request_id)):
                results = await self._run([request.item for request in batch])
            for request, result in zip(batch, results, strict=True):
                if not request.result.done():
                    request.result.set_result(result)
        except Exception as error:
            for request in batch:
                if not request.result.done():
                    request.result.set_exception(error)
        for request in self._waiting:
            request.job.alive_at = now()
