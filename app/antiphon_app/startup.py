"""What every command that holds calls does first."""

import asyncio
import gc
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from typing import Any

import structlog

from antiphon.call.engines import Engines
from antiphon.call.memory import check_room
from antiphon.call.session import Session
from antiphon.engines.loader import OwnEngines, open_engines
from antiphon.engines.resilience.resilient import ResilientLlm
from antiphon.errors import ConfigError
from antiphon.settings import DEFAULT_LLM, Settings
from antiphon.tools.opening import CANNOT_CALL, open_tools, try_tools
from antiphon.tools.toolbox import Tool, Toolbox
from antiphon.trace.store import TraceStore
from antiphon.transport.loopback import LoopbackTransport
from antiphon.transport.protocol import Transport
from antiphon_app.calls.builtin_tools import builtin_tools, hang_up_after_goodbye
from antiphon_app.calls.program import Program
from antiphon_app.calls.webhook import open_webhook
from antiphon_app.exports.observers import open_observers
from antiphon_app.exports.prometheus import TurnMetrics

log = structlog.get_logger()


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    engines: Engines
    traces: TraceStore
    metrics: TurnMetrics = field(default_factory=TurnMetrics)
    program: Program = field(default_factory=Program)
    model: ResilientLlm | None = None  # the LLM itself, where a reply function stands in front of it
    observers_caught_up: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)

    def new_session(
        self, transport: Transport | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Session:
        session = Session(self.engines, self.settings, transport or LoopbackTransport(), self.traces)
        self.program.attach(session, self.settings.call, metadata or {})
        return session


@asynccontextmanager
async def start_runtime(
    settings: Settings, own: OwnEngines | None = None, tools: Sequence[Tool] = (), cores: int | None = None
) -> AsyncIterator[Runtime]:
    has_own_llm = own is not None and own.llm is not None
    async with AsyncExitStack() as stack:
        observers = stack.enter_context(open_observers(settings.traces))
        # Tools first, so that a wrong command is reported before a long download, not after it.
        built_in = builtin_tools(settings.tools.builtin or (), settings.asr.language == "en")
        toolbox = await stack.enter_async_context(open_tools(settings.tools, [*tools, *built_in]))
        listeners = await stack.enter_async_context(open_webhook(settings))
        if "end_call" in (settings.tools.builtin or ()):
            listeners.append(hang_up_after_goodbye)
        engines = await stack.enter_async_context(open_engines(settings, own, cores))
        instructions = settings.llm.system_prompt
        if problem := check_room(settings.llm, engines.llm.capabilities, instructions, toolbox.specs):
            raise ConfigError(f"llm.system_prompt: {problem}")
        has_own_tools = len(toolbox.specs) > len(built_in)
        if toolbox.specs:
            engines = await _with_tools(engines, toolbox, settings, may_try=not has_own_llm)
        if has_own_tools and engines.tools.specs:
            log.info("tools are ready", tools=[spec.name for spec in toolbox.specs])
        if not has_own_tools and engines.names["llm"]["model"] == DEFAULT_LLM and not settings.llm.model:
            log.info(
                "the default language model is quick but knows little; "
                "for better answers add --config quality (or ollama, or vllm)"
            )
        # A full collection over the libraries' objects would stop the event loop for longer than its lead.
        gc.collect()
        gc.freeze()
        stack.callback(gc.unfreeze)
        with closing(TraceStore(settings.traces)) as traces:
            runtime = Runtime(
                settings, engines, traces, program=Program(listeners=listeners), model=engines.llm
            )
            traces.observers += [runtime.metrics.observe, *observers]
            traces.call_observers.append(runtime.metrics.observe_call)
            yield runtime


async def _with_tools(engines: Engines, toolbox: Toolbox, settings: Settings, may_try: bool) -> Engines:
    """A user's own model is not tried: a request may have side effects."""
    names = [spec.name for spec in toolbox.specs]
    obstacle = None if engines.llm.capabilities.calls_tools else CANNOT_CALL
    if may_try and not obstacle:
        obstacle = await try_tools(engines.llm, settings.llm, toolbox.specs)
    if obstacle:
        log.warning(f"the tools will not be used: {obstacle}", tools=names)
        return replace(engines, llm=engines.llm.without_tools())
    return replace(engines, tools=toolbox)
