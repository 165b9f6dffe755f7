"""One WebSocket, joined to one session, within the limits."""

import asyncio

import structlog
from starlette.websockets import WebSocket

from antiphon_app.server import limits
from antiphon_app.server.admission import Admission
from antiphon_app.server.limits import AudioRate, Deadlines, Limit
from antiphon_app.server.websocket import control_of
from antiphon_app.transports.realtime.client_events import Json, SessionFields
from antiphon_app.transports.realtime.outbox import Outbox
from antiphon_app.transports.realtime.protocol import RealtimeProtocol
from antiphon_app.transports.realtime.server_events import error_event

log = structlog.get_logger()


class Connection:
    def __init__(
        self,
        socket: WebSocket,
        admission: Admission,
        preset: SessionFields | None,
        max_call_s: float | None,
    ) -> None:
        """The last two come from a client secret."""
        assert admission.runtime
        settings = admission.runtime.settings
        self._socket, self._switchboard = socket, admission
        self._now = asyncio.get_running_loop().time
        self._outbox = Outbox(socket)
        self._deadlines = Deadlines(settings.server, max_call_s, self._now())
        self._session = admission.runtime.new_session(control_of(socket).round_trip_s)
        self._exchange = RealtimeProtocol(self._session, settings, preset)
        control_of(socket).read_delay_s = self._exchange.nap_s

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(call=self._session.id)
        log.info("call started")
        self._outbox.add(self._exchange.opening())
        try:
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(self._outbox.keep_sending())
                tasks.create_task(self._relay_events())  # until the session's last
                endings = [tasks.create_task(self._receive()), tasks.create_task(self._watch())]
                first, _ = await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                for task in (sending, *endings):
                    task.cancel()
                await self._session.close()
        finally:
            await self._session.close()
            log.info("call ended")
        if limit := first.pop().result():
            await self._outbox.close(self._report(limit), limit)

    async def _receive(self) -> Limit | None:
        """Returns when the client hangs up."""
        rate, was_slowed = AudioRate(self._now()), False
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            message = received.get("text") or received.get("bytes") or ""
            before_s = self._exchange.audio_received_s
            await self._answer(message)
            if self._outbox.has_overflowed:
                return limits.UNREAD
            wait_s = rate.wait_s(self._now(), self._exchange.audio_received_s - before_s, len(message))
            if wait_s and not was_slowed:
                was_slowed = True
                self._outbox.add(self._report(limits.TOO_FAST))
            await asyncio.sleep(wait_s)  # even of 0, so that a flood takes turns with the other calls
        return None

    async def _answer(self, message: str | bytes) -> None:
        if len(message) > limits.LONGEST_MESSAGE:
            self._outbox.add(self._report(limits.TOO_LARGE))
            return
        for answer in await self._exchange.receive(message):
            self._outbox.add(answer)

    async def _relay_events(self) -> None:
        async for event in self._exchange.events():
            self._deadlines.active_at = self._now()
            self._outbox.add(event)

    async def _watch(self) -> Limit | None:
        """Returns when a limit ends the call."""
        while not self._outbox.has_overflowed:
            await asyncio.sleep(limits.CHECK_EVERY_S)
            is_in_turn = not self._session.is_idle
            if limit := self._deadlines.passed(self._now(), is_in_turn, self._switchboard.closes_at):
                return limit
        return limits.UNREAD

    def _report(self, limit: Limit) -> Json:
        self._switchboard.limits_reached[limit.code] += 1
        log.info("limit reached", limit=limit.code)
        kind = "server_error" if limit is limits.STOPPING else "invalid_request_error"
        return error_event(kind, limit.code, limit.message)
