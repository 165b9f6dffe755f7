"""What every command that holds calls does first."""

import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

import structlog

from antiphon.call.loading import Engines, open_engines
from antiphon.session import Session
from antiphon.settings import Settings
from antiphon.trace.store import TraceStore

log = structlog.get_logger()


@dataclass(frozen=True)
class Assistant:
    settings: Settings
    engines: Engines
    traces: TraceStore

    def new_session(self, round_trip_s: Callable[[], float | None] = lambda: None) -> Session:
        return Session(self.engines, self.settings, self.traces, round_trip_s)


@asynccontextmanager
async def start_assistant(settings: Settings) -> AsyncIterator[Assistant]:
    async with open_engines(settings) as engines:
        if not settings.llm.is_remote and settings.llm.model is None:
            log.info(
                "the default language model is quick but knows little; "
                "for better answers add --config quality (or ollama, or vllm)"
            )
        # A full collection over the libraries' objects would stop the event loop for longer than its lead.
        gc.collect()
        gc.freeze()
        with closing(TraceStore(settings.traces)) as traces:
            yield Assistant(settings, engines, traces)
