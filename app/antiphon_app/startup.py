"""What every command that holds calls does first."""

import gc
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field

import structlog

from antiphon.call.loading import Engines, OwnEngines, open_engines
from antiphon.session import Session
from antiphon.settings import Settings
from antiphon.trace.store import TraceStore
from antiphon_app.exports.observers import open_observers
from antiphon_app.exports.prometheus import TurnMetrics

log = structlog.get_logger()


@dataclass(frozen=True)
class Assistant:
    settings: Settings
    engines: Engines
    traces: TraceStore
    metrics: TurnMetrics = field(default_factory=TurnMetrics)

    def new_session(self, round_trip_s: Callable[[], float | None] = lambda: None) -> Session:
        return Session(self.engines, self.settings, self.traces, round_trip_s)


@asynccontextmanager
async def start_assistant(settings: Settings, own: OwnEngines | None = None) -> AsyncIterator[Assistant]:
    async with AsyncExitStack() as stack:
        observers = stack.enter_context(open_observers(settings.traces))
        engines = await stack.enter_async_context(open_engines(settings, own))
        if not settings.llm.is_remote and settings.llm.model is None:
            log.info(
                "the default language model is quick but knows little; "
                "for better answers add --config quality (or ollama, or vllm)"
            )
        # A full collection over the libraries' objects would stop the event loop for longer than its lead.
        gc.collect()
        gc.freeze()
        with closing(TraceStore(settings.traces)) as traces:
            assistant = Assistant(settings, engines, traces)
            traces.observers += [assistant.metrics.observe, *observers]
            yield assistant
