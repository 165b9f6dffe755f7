"""Runs a call over any transport, from its first sample to its hang-up, within the server's limits."""

import asyncio
from collections.abc import Awaitable
from typing import Protocol

import structlog

from antiphon.call.session import Session
from antiphon.transport.protocol import HUNG_UP, Reason, Transport
from antiphon_app.server.admission import Admission
from antiphon_app.server.limits import CHECK_EVERY_S, Deadlines

log = structlog.get_logger()


class ConnectedTransport(Transport, Protocol):
    def receive(self, session: Session) -> Awaitable[Reason | None]:
        """Passes on what the caller sends until they hang up, or until there is a reason to end the call."""


async def run_call(
    session: Session,
    transport: ConnectedTransport,
    admission: Admission | None = None,
    max_call_s: float | None = None,
) -> None:
    """With an `admission`, the call takes a slot and keeps to the limits, and ends when the server stops."""
    if admission:
        admission.calls += 1
    try:
        with structlog.contextvars.bound_contextvars(call=session.id):
            reason = await _until_it_ends(session, transport, admission, max_call_s)
            if admission and reason:
                admission.limit_reached(reason)
            await transport.hang_up(reason)
    finally:
        if admission:
            admission.calls -= 1


async def _until_it_ends(
    session: Session, transport: ConnectedTransport, admission: Admission | None, max_call_s: float | None
) -> Reason | None:
    say = log.info if admission else log.debug
    say("call started")
    endings = [asyncio.ensure_future(transport.receive(session)), asyncio.ensure_future(session.ended())]
    session.start()
    if admission:
        endings.append(asyncio.ensure_future(_watch_limits(session, admission, max_call_s)))
    try:
        first, _ = await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        if (reason := first.pop().result()) and reason is not HUNG_UP:
            session.end_reason = reason.code
        return reason
    finally:
        for ending in endings:
            ending.cancel()
        await asyncio.gather(session.close(), asyncio.wait(endings))
        say("call ended")


async def _watch_limits(session: Session, admission: Admission, max_call_s: float | None) -> Reason | None:
    now = asyncio.get_running_loop().time
    deadlines = Deadlines(admission.settings.server, max_call_s, now())
    session.watchers.append(lambda _: deadlines.mark_active(now()))
    while True:
        await asyncio.sleep(CHECK_EVERY_S)
        if limit := deadlines.passed(now(), not session.is_idle, admission.closes_at):
            return limit
