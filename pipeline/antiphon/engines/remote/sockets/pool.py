"""Keeps a connection warm for each call. Calls share none, since a server may remember what it heard."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from antiphon.engines.remote.sockets.connection import Connection
from antiphon.engines.runtime.job import current_job
from antiphon.errors import EngineError
from antiphon.tasks import Signal, Tasks, first_of

REOPEN_AFTER_S = (0.1, 30.0)  # doubling while a server refuses, or closes at once
LASTING_S = 5


@dataclass(eq=False)
class _Place:
    """One call's."""

    idle: Connection | None = None
    users: int = 0
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    changed: Signal = field(default_factory=Signal)


class Pool:
    def __init__(self, connect: Callable[[], Awaitable[Connection]], outside_calls_share: bool) -> None:
        """Any other request, such as a fallback's, gets a new connection, unless those share one."""
        self._connect = connect
        self._places: dict[str | None, _Place] = {None: _Place()} if outside_calls_share else {}
        self._closing = Tasks()

    async def during_call(self, call_id: str) -> None:
        """Runs until it is cancelled. A failure to connect is left for the next request to report."""
        place = self._places[call_id] = _Place()
        now, (shortest_s, longest_s) = asyncio.get_running_loop().time, REOPEN_AFTER_S
        wait_s = shortest_s
        try:
            while True:
                await place.changed.until(lambda: not place.users)
                began = now()
                with suppress(EngineError):
                    async with place.opening:
                        if not _is_open(place.idle):
                            self._keep(place, await self._connect())
                if idle := place.idle:
                    await first_of(_until_closed(idle), place.changed.until(lambda: bool(place.users)))
                wait_s = (
                    shortest_s if place.users or now() > began + LASTING_S else min(2 * wait_s, longest_s)
                )
                await asyncio.sleep(wait_s)
        finally:
            self._keep(self._places.pop(call_id), None)

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Connection]:
        call_id = current_job().call_id
        place = self._places.get(call_id) or self._places.get(None) or _Place()
        place.users += 1
        place.changed.notify()
        connection = None
        try:
            async with place.opening:  # one that is being warmed will be ready sooner than a new one
                if _is_open(place.idle):
                    connection, place.idle = place.idle, None
            connection = connection or await self._connect()
            yield connection
        except Exception:
            if connection:
                connection.is_reusable = False
            raise
        finally:
            if (
                connection
                and connection.is_reusable
                and place in (self._places.get(call_id), self._places.get(None))
            ):
                self._keep(place, connection)
            elif connection:
                self._closing.spawn(connection.close())
            place.users -= 1
            place.changed.notify()

    async def aclose(self) -> None:
        for place in self._places.values():
            self._keep(place, None)
        await self._closing.join()

    def _keep(self, place: _Place, connection: Connection | None) -> None:
        if place.idle:
            self._closing.spawn(place.idle.close())
        place.idle = connection


def _is_open(connection: Connection | None) -> bool:
    return connection is not None and not connection.closed.is_set()


async def _until_closed(connection: Connection) -> None:
    await connection.closed.wait()
