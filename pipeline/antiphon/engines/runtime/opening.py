"""What opening an engine takes, and what it gives."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from antiphon.engines.capabilities import Capabilities
from antiphon.engines.metering import Meter
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore

T = TypeVar("T")


@dataclass(frozen=True)
class Resources:
    store: ModelStore
    scheduler: Scheduler
    stack: AsyncExitStack  # closes what is put on it when the engines are closed
    meter: Meter = field(default_factory=Meter)


@dataclass(frozen=True)
class Opened(Generic[T]):
    engine: T
    model: str | None
    device: str  # for traces: cpu, cuda, remote or own
    capabilities: Capabilities


async def in_thread(work: Callable[[], T]) -> T:
    """Like asyncio.to_thread, but Ctrl-C does not have to wait for a download to finish."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="antiphon-loading", daemon=True).start()
    return await asyncio.wrap_future(result)
