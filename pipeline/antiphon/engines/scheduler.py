"""Runs native inference off the event loop, most urgent first, on no more cores than there are."""

import asyncio
import contextlib
import contextvars
import math
import os
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from antiphon.engines.job import Job, Urgency, current_job
from antiphon.notes import add_to

T = TypeVar("T")


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may really use, which in a container is fewer than it can see."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in files).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


@dataclass(eq=False)
class _Step:
    work: Callable[[], Any]
    cores: int
    job: Job
    result: asyncio.Future[Any]
    queued_at: float = field(default_factory=time.monotonic)
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Scheduler:
    """One for the process: every call's engines share it."""

    def __init__(self, cores: int | None = None) -> None:
        self.cores = cores or cpu_quota()
        self._waiting: list[_Step] = []
        self._running: set[_Step] = set()
        self._started: queue.SimpleQueue[_Step | None] = queue.SimpleQueue()
        # Daemon threads, unlike an executor's, do not keep a process alive behind a hung engine.
        for number in range(self.cores):
            threading.Thread(target=self._work, name=f"antiphon-core-{number}", daemon=True).start()

    async def run(self, work: Callable[[], T], cores: int = 1) -> T:
        """Run one uninterruptible step that keeps `cores` busy.

        Cancelling drops a step that is still queued. One that has started is waited for, so that when
        this returns or raises, nothing is still touching the caller's buffers.
        """
        context = contextvars.copy_context()
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        step = _Step(lambda: context.run(work), min(cores, self.cores), current_job(), result)
        self._waiting.append(step)
        self._dispatch()
        try:
            return await result
        except asyncio.CancelledError:
            await self._abandon(step)
            raise

    def close(self) -> None:
        for _ in range(self.cores):
            self._started.put(None)

    async def _abandon(self, step: _Step) -> None:
        if step in self._waiting:
            self._waiting.remove(step)
            self._dispatch()
        while step in self._running:
            with contextlib.suppress(asyncio.CancelledError):
                await step.over.wait()

    def _dispatch(self) -> None:
        while self._waiting:
            step = min(self._waiting, key=lambda step: step.job.urgency())
            if not self._has_room_for(step):
                return  # nothing overtakes it, or a step that needs every core would never run
            self._waiting.remove(step)
            add_to(step.job.notes, "queued_ms", (time.monotonic() - step.queued_at) * 1000)
            self._running.add(step)
            self._started.put(step)

    def _has_room_for(self, step: _Step) -> bool:
        partials = [other for other in (step, *self._running) if other.job.urgency() is Urgency.PARTIAL]
        if step in partials and len(partials) > 1:
            return False
        return step.cores + sum(other.cores for other in self._running) <= self.cores

    def _work(self) -> None:
        while (step := self._started.get()) is not None:
            value, error = None, None
            try:
                value = step.work()
            except Exception as raised:
                error = raised
            with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits
                step.result.get_loop().call_soon_threadsafe(self._finish, step, value, error)

    def _finish(self, step: _Step, value: object, error: Exception | None) -> None:
        self._running.remove(step)
        step.over.set()
        if step.result.cancelled():
            pass
        elif error is None:
            step.result.set_result(value)
        else:
            step.result.set_exception(error)
        # The step's owner wakes first, so its next step is not overtaken by less urgent work.
        step.result.get_loop().call_soon(self._dispatch)
