"""Joins a call to its devices and its socket, on a thread of its own so that drawing never delays audio."""

import asyncio
import json
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from typing import Self

import numpy as np
from pydantic import SecretStr
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, ConnectionClosedOK
from yarl import URL

from antiphon.audio.pcm import Samples, silence
from antiphon.transport.protocol import HUNG_UP
from antiphon_app.terminal.call import Call
from antiphon_app.terminal.dialling import PATIENCE_S, dial
from antiphon_app.terminal.echo import EchoControl
from antiphon_app.terminal.errors import CallError, ServerLostError
from antiphon_app.terminal.player import Player
from antiphon_app.terminal.sound.hardware import Hardware, playing, recording
from antiphon_app.terminal.transcript import Json
from antiphon_app.terminal.watchdog import TICK_S, Watchdog

SERVER_LOST = "the server was lost in mid-call; see its log, and run `antiphon talk` again"


class Phone:
    """Entering it connects the call. Leaving hangs up, and raises whatever ended the call before that."""

    def __init__(
        self, hardware: Hardware, url: URL, api_key: SecretStr | None, half_duplex: bool = False
    ) -> None:
        self.hardware = hardware
        self._url, self._api_key = url, api_key
        self._outbox: asyncio.Queue[Json] = asyncio.Queue()
        self._heard: deque[Samples] = deque()
        self._has_audio = asyncio.Event()
        self._connected: Future[None] = Future()
        self._ended: Future[None] = Future()
        self._loop = asyncio.new_event_loop()
        rates = hardware.microphone.rate, hardware.loudspeaker.rate
        self.call = Call(Player(rates[1]), EchoControl(*rates, half_duplex), self._outbox.put_nowait)
        self._task = self._loop.create_task(self._hold_call())

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, name="antiphon-call", daemon=True).start()
        try:
            while not (self._connected.done() or self.has_ended):
                wait([self._connected], TICK_S)  # on Windows, an endless wait would be deaf to Ctrl-C
        finally:
            if not self._connected.done():
                self.__exit__()
        return self

    def __exit__(self, *_: object) -> None:
        self.do(self._task.cancel)
        self._ended.result()

    @property
    def has_ended(self) -> bool:
        return self._ended.done()

    def do(self, action: Callable[..., object], *arguments: object) -> None:
        """Run one of the call's methods, from any thread."""
        with suppress(RuntimeError):  # the call has just ended
            self._loop.call_soon_threadsafe(action, *arguments)

    def _run(self) -> None:
        try:
            with closing(self._loop), suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._task)
            self._ended.set_result(None)
        except Exception as error:
            self._ended.set_exception(error)

    async def _hold_call(self) -> None:
        library = self.hardware.library
        with (
            playing(library, self.hardware.loudspeaker, self.call.player.render),
            recording(library, self.hardware.microphone, self._capture),
        ):
            socket = await dial(self._url, self._api_key)
            self._heard.clear()
            self.call.player.played.clear()
            self._connected.set_result(None)
            await self._converse(socket)

    async def _converse(self, socket: ClientConnection) -> None:
        watchdog = Watchdog(self.hardware, time.time())
        work = self._listen(watchdog), self._watch(watchdog), self._receive(socket), self._send(socket)
        tasks = [asyncio.create_task(job) for job in work]
        try:
            await asyncio.gather(*tasks)
        except ConnectionClosedOK as closed:
            if not (closed.rcvd and closed.rcvd.reason == HUNG_UP.code):
                raise ServerLostError(SERVER_LOST) from None
        except (ConnectionClosed, TimeoutError):
            raise ServerLostError(SERVER_LOST) from None
        finally:
            self.call.player.pause()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await socket.close()

    def _capture(self, samples: Samples) -> None:
        self._heard.append(samples)
        self.do(self._has_audio.set)

    async def _listen(self, watchdog: Watchdog) -> None:
        while await self._has_audio.wait():
            self._has_audio.clear()
            heard, played = _drain(self._heard), _drain(self.call.player.played)
            watchdog.saw(self.hardware.microphone)
            if len(played):
                watchdog.saw(self.hardware.loudspeaker)
            if notice := watchdog.check_signal(heard):
                self.call.transcript.add("notice", notice)
            self.call.hear(heard, played)

    async def _watch(self, watchdog: Watchdog) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            watchdog.tick(time.time())

    async def _receive(self, socket: ClientConnection) -> None:
        while True:
            message = await socket.recv()
            try:
                self.call.receive(json.loads(message))
            except (ValueError, LookupError, TypeError, AttributeError):
                raise CallError("the server does not speak Antiphon's call protocol; check --url") from None

    async def _send(self, socket: ClientConnection) -> None:
        while True:
            event = await self._outbox.get()
            async with asyncio.timeout(PATIENCE_S):
                await socket.send(json.dumps(event))


def _drain(blocks: deque[Samples]) -> Samples:
    return np.concatenate([silence(0), *(blocks.popleft() for _ in range(len(blocks)))])
