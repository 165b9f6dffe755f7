"""Runs a call over any transport, from its first sample to its hang-up, within the server's limits."""

import asyncio
from collections.abc import Awaitable
from typing import Protocol

import structlog

from antiphon.call.session import Session
from antiphon.events import Event, MessageAdded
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
    """With an `admission`, whose slot it must hold, the call keeps to the limits and ends with the server."""
    with structlog.contextvars.bound_contextvars(call=session.id):
        reason = await _until_it_ends(session, transport, admission, max_call_s)
        if admission and reason:
            admission.limit_reached(reason)
        await transport.hang_up(reason)


async def _until_it_ends(
    session: Session, transport: ConnectedTransport, admission: Admission | None, max_call_s: float | None
) -> Reason | None:
    say = log.info if admission else log.debug
    say("call started", transport=transport.name)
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
        say("call ended", reason=session.end_reason)


async def _watch_limits(session: Session, admission: Admission, max_call_s: float | None) -> Reason | None:
    now = asyncio.get_running_loop().time
    deadlines = Deadlines(admission.settings.server, max_call_s, now())

    def notice(event: Event | None) -> None:
        deadlines.mark_active(now(), session.is_caller_active or isinstance(event, MessageAdded))

    session.watchers.append(notice)
    while True:
        await asyncio.sleep(CHECK_EVERY_S)
        if not session.is_idle:
            deadlines.mark_active(now(), session.is_caller_active)
        if limit := deadlines.passed(now(), admission.closes_at):
            return limit
