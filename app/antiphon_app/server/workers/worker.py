"""One worker process: a whole server, which gets its connections and its signals from the supervisor."""

import asyncio
import os
import pickle
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog

from antiphon.errors import AntiphonError, EngineError
from antiphon_app.logs import configure_logs
from antiphon_app.server.admission import Admission
from antiphon_app.server.running import HttpServer, run_server, run_ticking
from antiphon_app.server.workers.board import Board, Team
from antiphon_app.server.workers.supervisor import CONNECTION, DRAIN, Orders
from antiphon_app.startup import start_runtime

BEAT_EVERY_S = 0.1


def main() -> None:
    # A terminal or systemd signals the whole group, and the supervisor passes that on.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # unlike SIG_IGN, tool servers do not inherit this
    orders: Orders = pickle.load(sys.stdin.buffer)
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    configure_logs(orders.settings.log)
    structlog.contextvars.bind_contextvars(worker=orders.number)
    team = Team(orders.folder, Board(orders.folder, orders.workers), orders.number, orders.secret)
    admission = Admission(orders.settings, cores=orders.cores, team=team)
    try:
        run_ticking(admission, _serve(admission, team, channel))
    except AntiphonError as error:
        with suppress(OSError):
            channel.send(str(error).encode(errors="replace"))
        os._exit(1)


async def _serve(admission: Admission, team: Team, channel: socket.socket) -> None:
    server, loop = HttpServer(admission), asyncio.get_running_loop()
    channel.setblocking(False)

    def obey() -> None:
        try:
            message, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        except BlockingIOError:
            return
        except OSError:
            message, descriptors = b"", []
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            server.connections.adopt(socket.socket(fileno=descriptor))
        if message != CONNECTION:
            admission.close_within(admission.settings.server.drain_s if message == DRAIN else 0)
        if not message:
            loop.remove_reader(channel)

    async def follow() -> None:
        await server.is_started.wait()
        loop.add_reader(channel, obey)
        try:
            while not (trouble := admission.trouble):
                team.row.beat_at, team.row.is_full = time.monotonic(), admission.is_full
                await asyncio.sleep(BEAT_EVERY_S)
        finally:
            loop.remove_reader(channel)
        raise EngineError(trouble)

    def ready() -> None:
        team.row.beat_at, team.row.is_ready = time.monotonic(), True

    Path(team.socket_of(team.number)).unlink(missing_ok=True)  # noqa: ASYNC240
    with socket.create_server(team.socket_of(team.number), family=socket.AF_UNIX) as private:
        start = partial(start_runtime, cores=admission.cores)
        await run_server(server, admission, private, start, ready, follow())


if __name__ == "__main__":
    main()
