"""A circuit breaker that tries a failed engine with requests of its own, so that no caller has to."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable

import structlog

LONGEST_REST_S = 60

log = structlog.get_logger()


class Breaker:
    def __init__(self, name: str, probe: Callable[[], Awaitable[bool]], rest_s: float) -> None:
        self.reason: str | None = None  # why it is open, if it is
        self._name = name
        self._probe = probe
        self._first_rest_s = self._rest_s = rest_s
        self._probing: asyncio.Task[None] | None = None

    def open(self, reason: str) -> None:
        if self.reason is None:
            log.warning("an engine is set aside until it answers again", engine=self._name, reason=reason)
            # In a context of its own, or it would be taken for part of the call that found the fault.
            self._probing = asyncio.create_task(self._close_once_mended(), context=contextvars.Context())
        self.reason = reason

    def served(self) -> None:
        """Only a real request ends the backing off: an overloaded engine passes probes and fails callers."""
        if self.reason is None:
            self._rest_s = self._first_rest_s

    async def aclose(self) -> None:
        if self._probing:
            self._probing.cancel()
            await asyncio.wait([self._probing], timeout=1)

    async def _close_once_mended(self) -> None:
        while self.reason is not None:
            await asyncio.sleep(self._rest_s)
            self._rest_s = max(min(2 * self._rest_s, LONGEST_REST_S), self._first_rest_s)
            if await self._probe():
                self.reason = None
        log.info("an engine answers again", engine=self._name)
