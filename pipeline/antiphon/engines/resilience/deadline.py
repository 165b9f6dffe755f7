"""Stops waiting for an engine that has gone silent, even one that cannot be stopped."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import TypeVar

from antiphon.engines.protocols import Speech
from antiphon.engines.runtime.job import Job, Urgency, adopt_job
from antiphon.errors import DeadlineError, EngineError

T = TypeVar("T")

MOST_DEADLINES = 4  # how long a caller waits for an engine that shows signs of life but gives nothing
SLOWEST_VOICE = 5  # times as long as its audio lasts


class Deadline:
    """One engine's. `setting` is the name under which users can change `seconds`."""

    def __init__(self, name: str, seconds: float, setting: str) -> None:
        self.seconds = seconds
        self._name = name
        self._setting = setting
        self._letting_go: set[asyncio.Task[None]] = set()

    @property
    def has_stragglers(self) -> bool:
        """Whether work that was cancelled is still running."""
        return bool(self._letting_go)

    async def watch(
        self, start: Callable[[], AsyncGenerator[T, None]], job: Job, extra_s: float = 0
    ) -> AsyncGenerator[T, None]:
        """The stream that `start` opens, with the deadline, plus `extra_s`, on the wait for each piece.

        The engine has a task of its own, which can be left behind. It stays one piece ahead, so that
        its next step is in the scheduler's queue as soon as it would have been without us.
        """
        pieces: asyncio.Queue[tuple[T] | None] = asyncio.Queue()
        worker = asyncio.create_task(_read(start, job, pieces))
        worker.add_done_callback(lambda _: pieces.put_nowait(None))
        release_s = allowed_s = self.seconds + extra_s
        now, behind_s = asyncio.get_running_loop().time, 0.0
        try:
            asked_at = now() - job.report.queued_s
            while piece := await self._next(pieces, job, allowed_s, behind_s):
                if isinstance(speech := piece[0], Speech):  # a trickle of audio is no better than none
                    waited_s = max(now() - job.report.queued_s - asked_at, 0)
                    behind_s = max(behind_s + waited_s - SLOWEST_VOICE * len(speech.samples) / speech.rate, 0)
                pieces.task_done()
                yield piece[0]
                asked_at = now() - job.report.queued_s
            if worker.cancelled():
                raise EngineError(f"{self._name}: the engine cancelled its own work")
            worker.result()
        except DeadlineError:
            release_s = 0
            raise
        finally:
            worker.add_done_callback(self._forget)
            if worker.cancel():
                self._letting_go.add(worker)
                await asyncio.wait([worker], timeout=release_s)

    async def _next(self, pieces: asyncio.Queue[T], job: Job, allowed_s: float, behind_s: float) -> T:
        now = asyncio.get_running_loop().time
        asked_at, left_s = now(), allowed_s - behind_s
        while pieces.empty():
            due = max(asked_at, job.alive_at) + left_s
            if job.urgency() < Urgency.PARTIAL:  # less urgent work is meant to queue for as long as it takes
                due = min(due, asked_at + MOST_DEADLINES * allowed_s)
            if now() >= due:
                amount = "next to nothing" if behind_s else "nothing"
                raise DeadlineError(
                    f"{self._name}: the engine gave {amount} for {now() - asked_at + behind_s:.1f} s; "
                    f"check its load, or raise {self._setting}"
                )
            with suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    return await pieces.get()
        return pieces.get_nowait()

    def _forget(self, worker: asyncio.Task[None]) -> None:
        self._letting_go.discard(worker)
        if not worker.cancelled():
            worker.exception()  # raised already, or of no use to anyone


async def _read(
    start: Callable[[], AsyncGenerator[T, None]], job: Job, pieces: asyncio.Queue[tuple[T] | None]
) -> None:
    adopt_job(job)
    async with aclosing(start()) as stream:
        async for piece in stream:
            await pieces.join()
            pieces.put_nowait((piece,))
