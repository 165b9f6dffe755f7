"""Hands events to users' functions. Each has a queue of its own, so none can hold up a call or another."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import structlog

from antiphon.call.session import Session
from antiphon.tasks import Tasks
from antiphon.tools.user_code import run_user_code
from antiphon_app.api.events import CallStarted, Event, made_public

LONGEST_BACKLOG = 10_000
CATCH_UP_S = 2.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Observer:
    function: Callable[[Any], object]
    kinds: tuple[type[Event], ...]


class _Inbox:
    def __init__(self, observer: Observer) -> None:
        self.waiting: asyncio.Queue[Event] = asyncio.Queue(LONGEST_BACKLOG)
        self.name = getattr(observer.function, "__name__", type(observer.function).__name__)
        self._observer = observer
        self._is_behind = False

    def put(self, event: Event) -> None:
        if not isinstance(event, self._observer.kinds):
            return
        if not self.waiting.full():
            self.waiting.put_nowait(event)
        elif not self._is_behind:
            self._is_behind = True
            log.warning("an observer is too slow, and is missing events", observer=self.name)

    async def deliver(self) -> None:
        while True:
            try:
                # A copy, since a trace is a dict that others are still to read.
                await run_user_code(self._observer.function, copy.deepcopy(await self.waiting.get()))
            except Exception as error:
                log.error("an observer failed", observer=self.name, exc_info=error)
            self.waiting.task_done()
            self._is_behind &= not self.waiting.empty()
            await asyncio.sleep(0)  # a backlog must not keep the event loop to itself

    async def catch_up(self) -> None:
        try:
            await asyncio.wait_for(self.waiting.join(), CATCH_UP_S)
        except TimeoutError:
            log.warning(
                "an observer was still busy at the end, and may have missed events", observer=self.name
            )


@asynccontextmanager
async def observing(observers: Sequence[Observer]) -> AsyncIterator[Callable[[Session], None]]:
    """Yields a function that puts a new session under observation."""
    inboxes, tasks = [_Inbox(observer) for observer in observers], Tasks()

    def tell(event: Event | None) -> None:
        if event:
            for inbox in inboxes:
                inbox.put(event)

    def watch(session: Session) -> None:
        tell(CallStarted(session.id))
        session.watchers.append(lambda event: tell(made_public(session.id, event)))

    for inbox in inboxes:
        tasks.spawn(inbox.deliver())
    try:
        yield watch
    finally:
        await asyncio.gather(*(inbox.catch_up() for inbox in inboxes))
        await tasks.close()
