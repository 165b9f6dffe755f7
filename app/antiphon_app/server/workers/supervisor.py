"""Starts the workers, hands each new connection to the least busy one, and replaces any that die."""

import os
import pickle
import secrets
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import structlog

from antiphon.engines.registry import STAGES
from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.errors import AntiphonError, ConfigError
from antiphon.settings import Settings
from antiphon_app.server.sockets.listening import address_of, listen, refuse_to_stand_open
from antiphon_app.server.workers.board import Board, Row

CONNECTION, DRAIN, STOP = b"c", b"d", b"s"  # to a worker, which also stops if its channel closes

MOST_BY_DEFAULT = 16
CHECK_EVERY_S = 0.1
COUNTED_AFTER_S = 0.1  # a connection that was handed over this long ago shows among its worker's calls
RESTART_AFTER_S = (0.1, 30.0)  # doubling while a replacement fails to start
STOP_WITHIN_S = 8.0  # after the drain

log = structlog.get_logger()


@dataclass(frozen=True)
class Orders:
    """What a worker is started with."""

    settings: Settings
    folder: Path
    number: int
    workers: int
    cores: int
    secret: str


def worker_count(settings: Settings) -> int:
    """Unless told, one for each core if a worker would load no model and start no tool server of its own."""
    if sys.platform == "win32":
        if (settings.server.workers or 1) > 1:
            raise ConfigError("server.workers needs Linux or macOS; run several servers behind a proxy")
        return 1
    engines = [settings.engine_of(stage) for stage in STAGES]
    engines += [spare for stage in STAGES if (spare := getattr(settings.fallback, stage))]
    starts_tools = any(server.command for server in settings.tools.mcp.values())
    is_light = all(engine.provider.needs_url for engine in engines) and not starts_tools
    return settings.server.workers or (min(cpu_quota(), MOST_BY_DEFAULT) if is_light else 1)


@dataclass
class _Worker:
    orders: Orders
    row: Row
    process: subprocess.Popen[bytes] | None = None
    channel: socket.socket | None = None
    handed_at: deque[float] = field(default_factory=deque)
    starts_at: float = 0.0
    restart_after_s: float = RESTART_AFTER_S[0]

    def start(self) -> None:
        self.channel, theirs = socket.socketpair()
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self.orders.cores))
        command = [sys.executable, "-P", "-m", "antiphon_app.server.workers.worker", str(theirs.fileno())]
        with theirs:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], env=threads | dict(os.environ)
            )
        assert self.process.stdin
        with suppress(OSError), self.process.stdin:
            pickle.dump(self.orders, self.process.stdin)
        self.channel.setblocking(False)

    def tell(self, message: bytes, *descriptors: int) -> bool:
        with suppress(OSError):
            return bool(self.channel and socket.send_fds(self.channel, [message], descriptors))
        return False

    def bury(self) -> str:
        """Clears up after its process. Returns the error that it stopped with, if it gave one."""
        assert self.channel
        said = b""
        with self.channel, suppress(OSError):
            said = self.channel.recv(2**16)
        self.process = self.channel = None
        self.row.calls, self.row.is_ready, self.row.is_full = 0, False, False
        return said.decode(errors="replace")

    def rank(self, is_stopping: bool) -> tuple[bool, bool, int]:
        """The lowest gets the next connection."""
        while self.handed_at and self.handed_at[0] < time.monotonic() - COUNTED_AFTER_S:
            self.handed_at.popleft()
        if is_stopping:  # one with no calls is about to exit, and would drop it unanswered
            return not self.row.calls, not self.row.is_answering, -self.row.calls
        return not self.row.is_answering, self.row.is_full, self.row.calls + len(self.handed_at)


class _Supervisor:
    def __init__(self, settings: Settings, count: int, folder: Path, listener: socket.socket) -> None:
        cores, secret = max(cpu_quota() // count, 1), secrets.token_hex()
        self._settings = settings
        self._listener = listener
        self._board = Board(folder, count)
        self._workers = [
            _Worker(Orders(settings, folder, number, count, cores, secret), row)
            for number, row in enumerate(self._board.rows)
        ]
        self._signals: deque[int] = deque()
        self._was_ready = False
        self._kills_at: float | None = None  # once it is stopping

    @property
    def _running(self) -> list[_Worker]:
        return [worker for worker in self._workers if worker.process]

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: self._signals.append(number))
        self._listener.setblocking(False)
        try:
            with selectors.DefaultSelector() as selector:
                selector.register(self._listener, selectors.EVENT_READ)
                while self._kills_at is None or self._running:
                    for worker in self._workers:
                        self._look_after(worker)
                    self._announce()
                    has_connection = selector.select(CHECK_EVERY_S)
                    while self._signals:
                        self._stop(self._signals.popleft())
                    if has_connection:
                        self._hand_over()
        finally:
            self._stop_the_rest()

    def _hand_over(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        with connection:
            for worker in sorted(self._running, key=lambda worker: worker.rank(self._kills_at is not None)):
                if worker.tell(CONNECTION, connection.fileno()):
                    worker.handed_at.append(time.monotonic())
                    return

    def _look_after(self, worker: _Worker) -> None:
        now, process = time.monotonic(), worker.process
        if process is None:
            if self._kills_at is None and now >= worker.starts_at:
                worker.start()
        elif process.poll() is not None:
            self._note_death(worker, process.returncode)
        elif now > (self._kills_at or now) or (
            worker.row.is_ready and now - worker.row.beat_at > self._settings.faults.hung_after_s
        ):
            process.kill()

    def _note_death(self, worker: _Worker, status: int) -> None:
        calls, had_started = worker.row.calls, worker.row.is_ready
        error = worker.bury()
        if self._kills_at is not None:
            return
        if not (self._was_ready or had_started):
            raise AntiphonError(error or f"a worker stopped as it started, with status {status}; see above")
        shortest, longest = RESTART_AFTER_S
        worker.restart_after_s = shortest if had_started else min(2 * worker.restart_after_s + 1, longest)
        worker.starts_at = time.monotonic() + worker.restart_after_s
        why = {"reason": error} if error else {"status": status}
        log.error("a worker stopped, and is being replaced", worker=worker.orders.number, calls=calls, **why)

    def _announce(self) -> None:
        if not self._was_ready and all(row.is_ready for row in self._board.rows):
            self._was_ready = True
            log.info(
                "ready", url=address_of(self._settings.server, self._listener), workers=len(self._workers)
            )

    def _stop(self, number: int) -> None:
        is_patient = number == signal.SIGTERM and self._kills_at is None
        within_s = self._settings.server.drain_s if is_patient else 0
        log.info("stopping", calls=self._board.calls, within_s=within_s)
        self._kills_at = time.monotonic() + within_s + STOP_WITHIN_S
        for worker in self._running:
            worker.tell(DRAIN if is_patient else STOP)

    def _stop_the_rest(self) -> None:
        for worker in self._running:
            worker.tell(STOP)
        for process in filter(None, (worker.process for worker in self._workers)):
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_WITHIN_S)
            process.kill()


def supervise(settings: Settings, count: int) -> None:
    """Returns after a signal, once every worker has stopped."""
    refuse_to_stand_open(settings.server)
    with listen(settings.server) as listener, tempfile.TemporaryDirectory(prefix="antiphon-") as folder:
        _Supervisor(settings, count, Path(folder), listener).run()
