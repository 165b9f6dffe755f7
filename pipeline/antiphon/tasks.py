"""Small additions to asyncio."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import TypeVar

import structlog

T = TypeVar("T")

log = structlog.get_logger()


class Tasks:
    """Owns a call's background tasks and timers. One's failure leaves the others running."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._timers: set[asyncio.TimerHandle] = set()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[object, object, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._forget)
        if self._is_closed:
            task.cancel()
        return task

    def call_later(self, seconds: float, action: Callable[[], None]) -> None:
        def fire() -> None:
            self._timers.remove(timer)
            action()

        if not self._is_closed:
            timer = asyncio.get_running_loop().call_later(seconds, fire)
            self._timers.add(timer)

    async def close(self, patience_s: float = 1.0) -> None:
        """Cancels everything, and waits for it to let go of its engines unless one has hung."""
        self._is_closed = True
        while self._timers:
            self._timers.pop().cancel()
        for task in self._running:
            if not task.cancelling():
                task.cancel()
        await self.join(patience_s)

    async def join(self, patience_s: float | None = None) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=patience_s)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._running.remove(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)


async def first_of(*work: Coroutine[object, object, T]) -> T:
    """The result of whichever ends first. The others are cancelled, and waited for."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
    return next(task for task in tasks if task in done).result()


class Signal:
    """Lets tasks wait on state that plain functions change: asyncio.Condition without the lock."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()
