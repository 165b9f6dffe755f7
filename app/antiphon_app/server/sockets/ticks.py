"""An event loop that reads its callers in ticks when it has many, and so does their work in batches.

A loop that wakes for every packet finds the processor's caches cold each time, which doubles a call's cost.
An engine's answer still wakes it at once.
"""

import asyncio
import selectors
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from _typeshed import FileDescriptorLike

Ready = list[tuple[selectors.SelectorKey, int]]

_callers: WeakValueDictionary[int, socket.socket] = WeakValueDictionary()  # by descriptor


def read_in_ticks(caller: socket.socket) -> None:
    """To be called before the socket is given to the event loop."""
    _callers[caller.fileno()] = caller


class _TickingSelector(selectors.DefaultSelector):
    def __init__(self, tick_s: Callable[[], float]) -> None:
        super().__init__()
        self._others = selectors.DefaultSelector()  # all but the callers
        self._tick_s = tick_s
        self._ticked_at = 0.0
        self._is_mid_tick = False

    def register(self, fileobj: "FileDescriptorLike", events: int, data: Any = None) -> selectors.SelectorKey:
        key = super().register(fileobj, events, data)
        caller = _callers.get(key.fd)
        if caller is None or caller.fileno() != key.fd:
            self._others.register(key.fd, events, data)
        return key

    def modify(self, fileobj: "FileDescriptorLike", events: int, data: Any = None) -> selectors.SelectorKey:
        self.unregister(fileobj)
        return self.register(fileobj, events, data)

    def unregister(self, fileobj: "FileDescriptorLike") -> selectors.SelectorKey:
        key = super().unregister(fileobj)
        with suppress(KeyError):
            self._others.unregister(key.fd)
        return key

    def select(self, timeout: float | None = None) -> Ready:
        if not (tick_s := self._tick_s()):
            return super().select(timeout)
        if self._is_mid_tick:  # each read is small, so a tick goes on until there is nothing left
            if ready := super().select(0):
                return ready
            self._is_mid_tick = False
        if (rest_s := self._ticked_at + tick_s - time.monotonic()) > 0:
            if (ready := self._others.select(0 if timeout == 0 else rest_s)) or timeout == 0:
                return ready
            timeout = timeout and max(timeout - rest_s, 0)
        ready = super().select(timeout)
        self._ticked_at, self._is_mid_tick = time.monotonic(), bool(ready)
        return ready

    def close(self) -> None:
        self._others.close()
        super().close()


def ticking_loop(tick_s: Callable[[], float]) -> asyncio.AbstractEventLoop:
    """Callers' sockets are read every `tick_s()`, and an idle loop's timers wait for that too."""
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    return asyncio.SelectorEventLoop(_TickingSelector(tick_s))
