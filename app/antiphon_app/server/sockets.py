"""Lets go of a client that has stopped reading. asyncio closes a socket only once all has been sent."""

from asyncio import TimerHandle

from antiphon_app.server.naps import NappingProtocol


class ImpatientProtocol(NappingProtocol):
    _abort_timer: TimerHandle | None = None

    async def run_asgi(self) -> None:
        await super().run_asgi()
        if not self.disconnected:
            self._abort_timer = self.loop.call_later(self.close_timeout, self.transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._abort_timer:
            self._abort_timer.cancel()

    def keepalive_timeout(self) -> None:
        super().keepalive_timeout()
        self.transport.abort()

    def shutdown(self) -> None:
        super().shutdown()
        self.transport.abort()
