"""Hands events to users' functions. Each has a queue of its own, so none can hold up a call or another."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import structlog

from antiphon.tasks import Tasks
from antiphon.tools.user_code import run_user_code
from antiphon_app.api.events import Event
from antiphon_app.calls.call import Call, acting_for

LONGEST_BACKLOG = 10_000
CATCH_UP_S = 2.0
PATIENT_CATCH_UP_S = 60  # after a test's conversation, which may well look at what they did

log = structlog.get_logger()


@dataclass(frozen=True)
class Observer:
    function: Callable[[Any], object]
    kinds: tuple[type[Event], ...]


class _Inbox:
    def __init__(self, observer: Observer) -> None:
        self.waiting: asyncio.Queue[tuple[Event, Call]] = asyncio.Queue(LONGEST_BACKLOG)
        self.name = getattr(observer.function, "__name__", type(observer.function).__name__)
        self._observer = observer
        self._is_behind = False

    def put(self, event: Event, call: Call) -> None:
        if not isinstance(event, self._observer.kinds):
            return
        if not self.waiting.full():
            self.waiting.put_nowait((event, call))
        elif not self._is_behind:
            self._is_behind = True
            log.warning("an observer is too slow, and is missing events", observer=self.name)

    async def deliver(self) -> None:
        while True:
            try:
                await self._hand_over(*await self.waiting.get())
            except Exception as error:
                log.error("an observer failed", observer=self.name, exc_info=error)
            self.waiting.task_done()
            self._is_behind &= not self.waiting.empty()
            await asyncio.sleep(0)  # a backlog must not keep the event loop to itself

    async def _hand_over(self, event: Event, call: Call) -> None:
        event = copy.deepcopy(event)  # since a trace is a dict that others are still to read
        object.__setattr__(event, "_call", call)
        before = acting_for.set(call)
        try:
            await run_user_code(self._observer.function, event)
        finally:
            acting_for.reset(before)

    async def catch_up(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self.waiting.join(), seconds)
        except TimeoutError:
            log.warning(
                "an observer was still busy at the end, and may have missed events", observer=self.name
            )


class Observers:
    def __init__(self, observers: Sequence[Observer]) -> None:
        self._inboxes = [_Inbox(observer) for observer in observers]
        self.listeners = [inbox.put for inbox in self._inboxes]

    async def caught_up(self, seconds: float = PATIENT_CATCH_UP_S) -> None:
        await asyncio.gather(*(inbox.catch_up(seconds) for inbox in self._inboxes))

    @asynccontextmanager
    async def delivering(self) -> AsyncIterator[None]:
        tasks = Tasks()
        for inbox in self._inboxes:
            tasks.spawn(inbox.deliver())
        try:
            yield
        finally:
            await self.caught_up(CATCH_UP_S)
            await tasks.close()
