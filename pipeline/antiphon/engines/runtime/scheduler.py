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
from typing import Any, Generic, TypeVar

from antiphon.engines.runtime.job import Job, Urgency, current_job

T = TypeVar("T")

NOTICED_WAIT_S = 0.05  # queueing for less than this is not load
LOAD_LINGERS_S = 1.0
OVERDUE_S = 3.0  # a step that nobody wants any more gives its cores back once it has run for this long
YIELDS = 8  # turns of the event loop: enough for a token to become a chunk, and that a step of the voice
USE_MEMORY_S = 5.0
GREEDY_S = 2.5  # a call that has lately had all the cores for this long gives way to the others
BETWEEN_STEPS_S = 0.1  # after a step that a caller waited for, the next is likely to follow within this
LAST_WAIT_S = 1.0  # for running steps, once the scheduler is closed


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may really use, which in a container is fewer than it can see."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in files).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


@dataclass(frozen=True)
class Wider(Generic[T]):
    """A step's work on more cores, for when a user waits for it and nobody else wants them."""

    work: Callable[[], T]
    cores: int


@dataclass(eq=False)
class _Step:
    work: Callable[[], Any]
    cores: int
    job: Job
    result: asyncio.Future[Any]
    wider: Wider[Any] | None
    is_bulk: bool
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    queued_at: float = field(default_factory=time.monotonic)
    started_at: float = math.inf
    behind_other_calls: bool = False
    is_yielding: bool = False
    over: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def urgency(self) -> Urgency:
        return Urgency.BACKGROUND if self.is_bulk else self.job.urgency()

    @property
    def shows_load(self) -> bool:
        return self.behind_other_calls and time.monotonic() - self.queued_at >= NOTICED_WAIT_S


def _cores(steps: list[_Step]) -> int:
    return sum(step.cores for step in steps)


class Scheduler:
    """One for the process: every call's engines share it."""

    def __init__(self, cores: int | None = None) -> None:
        self.cores = cores or cpu_quota()
        self._waiting: list[_Step] = []
        self._running: set[_Step] = set()
        self._started: queue.SimpleQueue[_Step | None] = queue.SimpleQueue()
        self._loaded_until = 0.0
        self._closed = False
        self._busy_s = 0.0
        self._recent_s: dict[str | None, tuple[float, float]] = {}  # by call: its use of the cores, and when
        self._reserved: tuple[str | None, float] = None, 0.0  # for which call, and until when
        for _ in range(self.cores):
            self._add_thread()

    async def run(
        self, work: Callable[[], T], cores: int = 1, wider: Wider[T] | None = None, bulk: bool = False
    ) -> T:
        """Run one uninterruptible step that keeps `cores` busy. A `bulk` one goes behind other calls' turns.

        Cancelling drops a step that is still queued. One that has started is waited for, so that when
        this returns or raises, nothing is still touching the caller's buffers.
        """
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        step = _Step(work, min(cores, self.cores), current_job(), result, wider, bulk)
        self._waiting.append(step)
        try:
            if 1 < step.cores == self.cores:
                await self._yield_to_more_urgent(step)
            self._dispatch()
            return await result
        except asyncio.CancelledError:
            await self._abandon(step)
            raise

    def close(self) -> None:
        """Stop the threads, and soon stop waiting for any that has hung, so that the process can exit."""
        self._closed = True
        for _ in range(self.cores):
            self._started.put(None)
        for step in self._running:
            with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits
                step.result.get_loop().call_later(LAST_WAIT_S, step.over.set)

    def is_loaded(self) -> bool:
        """Whether work that a caller waits for is queueing behind other calls' work, or just was."""
        return time.monotonic() < self._loaded_until or any(step.shows_load for step in self._waiting)

    def busy_s(self) -> float:
        """The time so far, of all the cores together, that has gone on work that callers waited for."""
        return self._busy_s

    def longest_step_s(self) -> float:
        """For how long the oldest step that is still running has run."""
        return max((time.monotonic() - step.started_at for step in self._running), default=0)

    def _add_thread(self) -> None:
        # Daemon threads, unlike an executor's, do not keep a process alive behind a hung engine.
        threading.Thread(target=self._work, name="antiphon-core", daemon=True).start()

    async def _yield_to_more_urgent(self, step: _Step) -> None:
        """It will shut out all other work, so it first lets its owner's last result ask for some."""
        step.is_yielding = True
        for _ in range(YIELDS):
            await asyncio.sleep(0)
        step.is_yielding = False

    async def _abandon(self, step: _Step) -> None:
        if step in self._waiting:
            self._waiting.remove(step)
            self._dispatch()
            return
        overdue_in_s = step.started_at + OVERDUE_S - time.monotonic()
        writing_off = step.result.get_loop().call_later(overdue_in_s, self._write_off, step)
        while not step.over.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await step.over.wait()
        writing_off.cancel()

    def _write_off(self, step: _Step) -> None:
        """Carry on without its thread, so that one hung engine does not stop the others."""
        if step in self._running and not self._closed:
            step.cores = 0
            self._add_thread()
            self._dispatch()

    def _dispatch(self) -> None:
        while self._waiting and not self._closed:
            step = min(self._waiting, key=self._rank)
            if step.is_yielding or not self._has_room_for(step):
                break  # nothing overtakes it, or a step that needs every core would never run
            self._waiting.remove(step)
            if step.wider and self._is_alone(step):
                step.work, step.cores = step.wider.work, step.wider.cores
            step.started_at = time.monotonic()
            step.job.queued(step.started_at - step.queued_at)
            if step.shows_load:
                self._loaded_until = step.started_at + LOAD_LINGERS_S
            self._running.add(step)
            self._started.put(step)
        calls = {step.job.call_id for step in self._running if step.cores} - {None}
        for step in self._waiting:
            if step.job.call_id and calls - {step.job.call_id} and step.urgency <= Urgency.WAITING:
                step.behind_other_calls = True

    def _rank(self, step: _Step) -> tuple[Urgency, float]:
        """Among steps that are as urgent, the call that has had least of the cores goes first."""
        urgency, used_s = step.urgency, self._used_s(step.job.call_id)
        if used_s > GREEDY_S and any(other.job.call_id != step.job.call_id for other in self._waiting):
            urgency = Urgency.NORMAL if Urgency.UNDERRUN < urgency < Urgency.NORMAL else urgency
        return urgency, used_s

    def _used_s(self, call_id: str | None) -> float:
        used_s, at = self._recent_s.get(call_id, (0, 0))
        return used_s * math.exp((at - time.monotonic()) / USE_MEMORY_S)

    def _charge(self, step: _Step) -> None:
        now, urgency = time.monotonic(), step.urgency
        took_s = (now - step.started_at) * step.cores / self.cores
        self._busy_s += took_s if urgency < Urgency.PARTIAL else 0
        self._recent_s = {
            call: use for call, use in self._recent_s.items() if now - use[1] < 4 * USE_MEMORY_S
        }
        if call_id := step.job.call_id:
            self._recent_s[call_id] = self._used_s(call_id) + took_s, now
            if urgency < Urgency.PARTIAL:
                self._reserved = call_id, now + BETWEEN_STEPS_S
                step.result.get_loop().call_later(BETWEEN_STEPS_S + 0.001, self._dispatch)

    def _is_alone(self, step: _Step) -> bool:
        others_wait = any(other.urgency < Urgency.PARTIAL for other in self._waiting)
        return step.urgency < Urgency.PARTIAL and not (self._running or others_wait)

    def _must_leave_gap(self, step: _Step) -> bool:
        """Whether it would slip in between two steps of another call's turn, without the right to."""
        call_id, until = self._reserved
        if time.monotonic() >= until or call_id == step.job.call_id or step.urgency is Urgency.UNDERRUN:
            return False
        is_greedy = self._used_s(step.job.call_id) > max(GREEDY_S, self._used_s(call_id))
        return is_greedy or step.urgency is Urgency.BACKGROUND

    def _has_room_for(self, step: _Step) -> bool:
        if self._must_leave_gap(step):
            return False
        busy = [other for other in (step, *self._running) if other.cores]
        partials = [other for other in busy if other.urgency is Urgency.PARTIAL]
        if step in partials and len(partials) > 1:
            return False
        background = [other for other in busy if other.urgency is Urgency.BACKGROUND]
        if step in background and len(background) > 1 and _cores(background) >= self.cores:
            return False  # a core stays free for the next caller
        return _cores(busy) <= self.cores

    def _work(self) -> None:
        while (step := self._started.get()) is not None:
            value, error = None, None
            try:
                value = step.context.run(step.work)
            except Exception as raised:
                error = raised
            with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits
                step.result.get_loop().call_soon_threadsafe(self._finish, step, value, error)

    def _finish(self, step: _Step, value: object, error: Exception | None) -> None:
        self._running.remove(step)
        self._charge(step)
        step.over.set()
        if not step.cores:
            self._started.put(None)  # it was written off, so there is a thread too many
        for moved_on in (step, *self._waiting):  # a queue that moves is not a silent engine
            moved_on.job.alive_at = step.result.get_loop().time()
        if step.result.cancelled():
            pass
        elif error is None:
            step.result.set_result(value)
        else:
            step.result.set_exception(error)
        # The step's owner wakes first, so its next step is not overtaken by less urgent work.
        step.result.get_loop().call_soon(self._dispatch)
