"""Runs the server: the port opens at once, and calls are taken once the engines are warm."""

import asyncio
import ipaddress
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

import structlog
import uvicorn
from starlette.concurrency import run_in_threadpool

from antiphon.errors import ConfigError
from antiphon.settings import ServerSettings, Settings
from antiphon_app.server.admission import Admission
from antiphon_app.server.app import create_app
from antiphon_app.server.limits import LONGEST_MESSAGE
from antiphon_app.server.tls import tls_files
from antiphon_app.server.websocket import PING_EVERY_S, WebSocketProtocol, check_uvicorn
from antiphon_app.startup import Runtime, start_runtime

Start = Callable[[Settings], AbstractAsyncContextManager[Runtime]]

log = structlog.get_logger()


class HttpServer(uvicorn.Server):
    def __init__(self, admission: Admission) -> None:
        cert, key = tls_files(admission.settings.server)
        super().__init__(
            uvicorn.Config(
                create_app(admission),
                ws=WebSocketProtocol,
                ws_ping_interval=PING_EVERY_S,
                ws_ping_timeout=60,
                ws_max_size=2 * LONGEST_MESSAGE,  # up to here a message gets an error, and the call goes on
                ws_per_message_deflate=False,
                ssl_certfile=cert,
                ssl_keyfile=key,
                lifespan="off",
                log_level="warning",
                access_log=False,
                timeout_graceful_shutdown=1,
            )
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        check_uvicorn(self.config)
        await super().startup(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise a signal again as it stops, before the last traces were written."""
        yield


async def serve(settings: Settings, start: Start = start_runtime) -> None:
    """Returns after a signal. Off the main thread, where signals do not come, cancel it instead."""
    refuse_to_stand_open(settings.server)
    admission = Admission(settings)
    server, signalled = HttpServer(admission), asyncio.Event()

    def stop(number: int) -> None:
        is_patient = number == signal.SIGTERM and not signalled.is_set()
        within_s = settings.server.drain_s if is_patient else 0
        log.info("stopping", calls=admission.calls, within_s=within_s)
        admission.close_within(within_s)
        signalled.set()

    with listen(settings.server) as listener, _signals_to(stop):
        serving = asyncio.create_task(server.serve([listener]))
        answering = asyncio.create_task(_answer_calls(admission, start, listener.getsockname()[1]))
        draining = asyncio.create_task(_drain(admission, signalled))
        try:
            await asyncio.wait([serving, answering, draining], return_when=asyncio.FIRST_COMPLETED)
        finally:
            admission.close_within(0)
            signalled.set()
            await asyncio.wait([draining])
            server.should_exit = True
            await asyncio.wait([serving])  # the calls end before their engines do
            answering.cancel()
            await asyncio.wait([answering])
        serving.result()
        if not answering.cancelled():
            answering.result()


def refuse_to_stand_open(settings: ServerSettings) -> None:
    try:
        is_loopback = ipaddress.ip_address(settings.host).is_loopback
    except ValueError:
        is_loopback = settings.host.lower() == "localhost"
    if not (is_loopback or settings.api_key or settings.allow_no_key):
        raise ConfigError(
            f"on {settings.host or 'every address'}, anyone on the network could call and read the traces; "
            "set server.api_key, or pass --allow-no-key (server.allow_no_key)"
        )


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


async def _drain(admission: Admission, signalled: asyncio.Event) -> None:
    await signalled.wait()
    await admission.drained()


async def _answer_calls(admission: Admission, start: Start, port: int) -> None:
    host = admission.settings.server.host
    scheme = "https" if admission.settings.server.tls_cert else "http"
    async with start(admission.settings) as admission.runtime:
        await run_in_threadpool(int)  # its first use imports for 90 ms, which would stall a call
        log.info("ready", url=f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}")
        await asyncio.Event().wait()


def listen(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise ConfigError(
            f"cannot listen on {settings.host}:{settings.port} ({reason}); choose another --host or --port"
        ) from None
    # Connections inherit this. Without it a 20 ms packet can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
