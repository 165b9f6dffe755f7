"""Runs the server: the port opens at once, and calls are taken once the engines are warm."""

import asyncio
import os
import signal
import socket
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

import structlog
import uvicorn
from starlette.concurrency import run_in_threadpool

from antiphon.settings import Settings
from antiphon_app.server.admission import Admission
from antiphon_app.server.app import create_app
from antiphon_app.server.limits import LONGEST_MESSAGE
from antiphon_app.server.sockets.connections import Connection, Connections
from antiphon_app.server.sockets.listening import address_of, listen, refuse_to_stand_open
from antiphon_app.server.sockets.protocols import PING_EVERY_S, HttpProtocol, WebSocketProtocol, check_uvicorn
from antiphon_app.server.sockets.ticks import ticking_loop
from antiphon_app.server.sockets.tls import tls_files
from antiphon_app.startup import Runtime, start_runtime
from antiphon_app.transports.telephones import telephone_ports
from antiphon_app.transports.webrtc.routes import load_webrtc

Start = Callable[[Settings], AbstractAsyncContextManager[Runtime]]

LONGEST_HEAD = 2**16

log = structlog.get_logger()


class HttpServer(uvicorn.Server):
    def __init__(self, admission: Admission) -> None:
        cert, key = tls_files(admission.settings.server)
        self.connections = Connections()
        self.is_started = asyncio.Event()
        super().__init__(
            uvicorn.Config(
                self.connections.watching(create_app(admission)),
                interface="asgi3",
                h11_max_incomplete_event_size=LONGEST_HEAD,
                ws=WebSocketProtocol,
                ws_ping_interval=PING_EVERY_S,
                ws_ping_timeout=60,
                ws_max_size=2 * LONGEST_MESSAGE,  # up to here a message gets an error, and the call goes on
                ws_per_message_deflate=False,
                ssl_certfile=cert,
                ssl_keyfile=key,
                lifespan="off",
                log_level="error",  # it warns of every malformed request
                access_log=False,
                timeout_graceful_shutdown=1,
            )
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        def protocol(connection: Connection) -> asyncio.Protocol:
            return HttpProtocol(self.config, self.server_state, {"connection": connection})

        check_uvicorn(self.config)
        await super().startup([])
        self.connections.start(protocol, self.config.ssl)
        for listener in sockets or ():
            self.connections.accept_from(listener)
        self.is_started.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self.connections.close()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise a signal again as it stops, before the last traces were written."""
        yield


def run_ticking(admission: Admission, serving: Coroutine[object, object, None]) -> None:
    """For a process that does nothing but serve."""
    with asyncio.Runner(loop_factory=lambda: ticking_loop(admission.tick_s)) as runner:
        runner.run(serving)
    if any(thread.name == "antiphon-loading" for thread in threading.enumerate()):
        os._exit(0)  # stopped while a model loads: Python's own exit would abort in that native code


async def serve(admission: Admission, start: Start = start_runtime) -> None:
    """Returns after a signal. Off the main thread, where signals do not come, cancel it instead."""
    settings = admission.settings.server
    refuse_to_stand_open(settings)
    server = HttpServer(admission)

    def stop(number: int) -> None:
        within_s = settings.drain_s if number == signal.SIGTERM and not admission.is_draining else 0
        log.info("stopping", calls=admission.calls, within_s=within_s)
        admission.close_within(within_s)

    with listen(settings) as listener, _signals_to(stop):
        address = address_of(settings, listener)
        await run_server(server, admission, listener, start, lambda: log.info("ready", url=address))


async def run_server(
    server: HttpServer,
    admission: Admission,
    listener: socket.socket,
    start: Start,
    ready: Callable[[], object],
    *beside: Coroutine[object, object, None],
) -> None:
    """Returns once it has drained, and raises if the engines or anything `beside` them fail."""
    serving = asyncio.create_task(server.serve([listener]))
    draining = asyncio.create_task(admission.drained())
    others = [asyncio.create_task(work) for work in (_answer_calls(admission, start, ready), *beside)]
    try:
        await asyncio.wait([serving, draining, *others], return_when=asyncio.FIRST_COMPLETED)
    finally:
        admission.close_within(0)
        await asyncio.wait([draining])
        server.should_exit = True
        await asyncio.wait([serving])  # the calls end before their engines do
        for task in others:
            task.cancel()
        await asyncio.wait(others)
    for task in (serving, *others):
        if not task.cancelled():
            task.result()


@contextmanager
def _signals_to(handler: Callable[[int], None]) -> Iterator[None]:
    """Windows has no `loop.add_signal_handler`."""
    loop = asyncio.get_running_loop()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, lambda n, _: loop.call_soon_threadsafe(handler, n)) for n in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


async def _answer_calls(admission: Admission, start: Start, ready: Callable[[], object]) -> None:
    async with start(admission.settings) as runtime:
        await run_in_threadpool(int)  # its first use imports for 90 ms, which would stall a call
        admission.load.try_listening(runtime.engines)
        await load_webrtc()
        async with telephone_ports(admission):
            admission.runtime = runtime
            ready()
            await admission.load.watch(runtime.engines, lambda: admission.calls)
