"""Opens the engines that the settings name, warms them, and puts them behind deadlines and fallbacks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from antiphon.audio.pcm import Samples
from antiphon.call.engines import Engines
from antiphon.call.memory import tokens_in_tools
from antiphon.conversation.items import estimate_tokens
from antiphon.engines.asr.chinese import SimplifiedAsr, simplified
from antiphon.engines.asr.guard import GuardedAsr
from antiphon.engines.asr.hotwords import CheckedHotwords
from antiphon.engines.asr.live import LiveAsr
from antiphon.engines.capabilities import Capabilities
from antiphon.engines.llm.guard import GuardedLlm
from antiphon.engines.metering import MeteredAsr, MeteredLlm, MeteredTts
from antiphon.engines.protocols import Asr, Llm, StreamingAsr, ToolSpec, Tts, TurnDetector
from antiphon.engines.registry import function
from antiphon.engines.resilience.breaker import Breaker
from antiphon.engines.resilience.deadline import Deadline
from antiphon.engines.resilience.failover import Candidate, Failover, as_named
from antiphon.engines.resilience.resilient import (
    ResilientAsr,
    ResilientLlm,
    ResilientTts,
    ResilientTurnDetector,
)
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import EngineSpec, engine_specs, fetch_model, fetch_turn_model_if_any
from antiphon.engines.warm_up import check_language, small_request, warm_up
from antiphon.errors import AntiphonError, EngineError
from antiphon.listen.vad.silero import Silero
from antiphon.messages import Message
from antiphon.settings import EngineSettings, Settings
from antiphon.speak.synthesis.cache import with_phrase_cache


@dataclass(frozen=True)
class OwnEngines:
    """Objects to use in place of the engines that the settings name."""

    asr: Asr | StreamingAsr | Opened[Asr] | None = None
    llm: Llm | Opened[Llm] | None = None
    tts: Tts | Opened[Tts] | None = None
    turn_model: TurnDetector | None = None
    speech_probability: Callable[[], Callable[[Samples], float]] | None = None


@dataclass(frozen=True)
class LoadedEngine:
    spec: EngineSpec
    opened: Opened[Any]
    fault: EngineError | None = None  # a server's, at start-up

    def describe(self) -> dict[str, str | None]:
        return {"engine": self.spec.section.engine, "model": self.opened.model, "device": self.opened.device}


@asynccontextmanager
async def open_engines(
    settings: Settings, own: OwnEngines | None = None, cores: int | None = None
) -> AsyncIterator[Engines]:
    """Yields once every stage has answered a real request."""
    own = own or OwnEngines()
    async with open_resources(settings, cores) as resources:
        stages = await _load_stages(settings, resources, {"asr": own.asr, "llm": own.llm, "tts": own.tts})
        phrases = [settings.llm.greeting, settings.turn.reprompt, settings.faults.apology]
        yield Engines(
            _resilient_asr(stages["asr"], resources),
            _resilient_llm(stages["llm"], resources, is_own=own.llm is not None),
            await _resilient_tts(stages["tts"], resources, phrases),
            own.speech_probability or Silero().stream,
            await _load_turn_model(settings, resources, own.turn_model),
            {stage: loaded[0].describe() for stage, loaded in stages.items()},
            meter=resources.meter,
            trouble=partial(trouble_in, resources.scheduler, settings),
            is_loaded=resources.scheduler.is_loaded,
            busy_s=resources.scheduler.busy_s,
        )


@asynccontextmanager
async def open_voice(settings: Settings, own: Tts | None = None) -> AsyncIterator[ResilientTts]:
    """The TTS alone, warm, with its deadline, fallback and phrase cache."""
    async with open_resources(settings) as resources:
        yield await load_tts(settings, resources, own)


async def load_tts(settings: Settings, resources: Resources, own: Tts | None = None) -> ResilientTts:
    return await _resilient_tts((await _load_stages(settings, resources, {"tts": own}))["tts"], resources)


async def load_llm(settings: Settings, resources: Resources) -> ResilientLlm:
    return _resilient_llm(
        (await _load_stages(settings, resources, {"llm": None}))["llm"], resources, is_own=False
    )


async def load_asr(settings: Settings, resources: Resources) -> ResilientAsr:
    """The ASR alone, with its transcripts as it gives them."""
    return ResilientAsr(
        failover_for((await _load_stages(settings, resources, {"asr": None}))["asr"], resources)
    )


async def open_engine(section: EngineSettings, resources: Resources) -> Opened[Any]:
    """One engine as it comes: cold, and with no deadline."""
    section.check_supported()
    opened: Opened[Any] = await function(section.provider.open)(section, resources)
    return opened


@asynccontextmanager
async def open_resources(settings: Settings, cores: int | None = None) -> AsyncIterator[Resources]:
    async with AsyncExitStack() as stack:
        scheduler = Scheduler(cores)
        stack.callback(scheduler.close)
        yield Resources(ModelStore(settings.models.dir), scheduler, stack)


def trouble_in(scheduler: Scheduler, settings: Settings) -> str | None:
    if (seconds := scheduler.longest_step_s()) < settings.faults.hung_after_s:
        return None
    return f"an embedded engine has been stuck in one step for {seconds:.0f} s; restart the process"


def failover_for(
    loaded: Sequence[LoadedEngine], resources: Resources, wrappers: Sequence[Any] | None = None
) -> Failover[Any]:
    """Callers get the `wrappers` in place of the engines, which the breakers' probes still reach directly."""
    candidates = []
    for one, engine in zip(loaded, wrappers or [one.opened.engine for one in loaded], strict=True):
        spec, faults = one.spec, one.spec.settings.faults
        deadline = Deadline(spec.name, faults.deadline_s(spec.stage), f"faults.{spec.stage}_deadline_s")
        candidate = Candidate(spec.name, engine, deadline, one.opened.capabilities)
        # Without a fallback a breaker could only refuse callers whom the engine might have served.
        if len(loaded) > 1 and candidate.capabilities.repeatable:
            request = partial(small_request, spec.stage, one.opened.engine, spec.settings)
            candidate.breaker = Breaker(spec.name, partial(candidate.passes, request), faults.probe_after_s)
            resources.stack.push_async_callback(candidate.breaker.aclose)
            if one.fault:
                candidate.breaker.open(str(one.fault))
        candidates.append(candidate)
    return Failover(*candidates)


async def _load_stages(
    settings: Settings, resources: Resources, own: Mapping[str, object | None]
) -> dict[str, list[LoadedEngine]]:
    """For each stage that `own` names, its engine and then any fallback. None means what the settings say."""
    specs = [spec for spec in engine_specs(settings) if spec.stage in own]
    loaded = {
        spec.name: LoadedEngine(spec, _as_opened(spec.stage, engine))
        for spec in specs
        if (engine := own.get(spec.name)) is not None
    }
    # Servers first, so that a wrong address is reported before a long download, not after it.
    for spec in [spec for spec in specs if spec.name not in loaded and spec.section.provider.needs_url]:
        loaded[spec.name] = await _load(spec, resources)
        peers = [loaded.get(other.name) for other in specs if other.stage == spec.stage]
        if len(faults := [str(peer.fault) for peer in peers if peer and peer.fault]) == len(peers):
            raise EngineError(". Then ".join(faults))
    local = [spec for spec in specs if spec.name not in loaded]
    for spec in local:
        if spec.has_model_files:
            await _named(spec, in_thread(partial(fetch_model, spec.stage, spec.settings, resources.store)))
    # All of them are waited for, since a process cannot safely exit around a loading thread.
    for result in await asyncio.gather(*(_load(spec, resources) for spec in local), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        loaded[result.spec.name] = result
    return {stage: [loaded[spec.name] for spec in specs if spec.stage == stage] for stage in own}


def _as_opened(stage: str, engine: Any) -> Opened[Any]:
    if isinstance(engine, Opened):
        return engine
    capabilities = Capabilities.declared_by(stage, engine)
    return Opened(
        LiveAsr(engine) if capabilities.streams else engine, type(engine).__name__, "own", capabilities
    )


async def _load(spec: EngineSpec, resources: Resources) -> LoadedEngine:
    loaded = LoadedEngine(spec, await _named(spec, open_engine(spec.section, resources)))
    if spec.stage == "tts":
        check_language(loaded.opened.capabilities.voice, spec.settings, spec.name)
    try:
        await _named(spec, warm_up(spec.stage, loaded.opened.engine, spec.settings))
    except EngineError as error:
        if loaded.opened.capabilities.local:
            raise  # unlike a server, it will not mend by itself
        return replace(loaded, fault=error)
    return loaded


async def _named(spec: EngineSpec, work: Awaitable[Any]) -> Any:
    try:
        return await work
    except AntiphonError as error:
        error.args = (as_named(spec.name, str(error)),)
        raise


def _resilient_llm(loaded: Sequence[LoadedEngine], resources: Resources, is_own: bool) -> ResilientLlm:
    """A user's own LLM gets the conversation as it is, and may choose to say nothing."""

    def wrapped(one: LoadedEngine) -> Llm:
        llm, clock, capabilities = one.opened.engine, one.spec.settings.llm.clock, one.opened.capabilities
        if is_own and one is loaded[0]:
            return cast(Llm, llm)
        if capabilities.metered and not capabilities.prefills:
            llm = MeteredLlm(llm, resources.meter, _tokens_in)
        return GuardedLlm(llm, capabilities.local if clock is None else clock)

    return ResilientLlm(failover_for(loaded, resources, list(map(wrapped, loaded))))


def _tokens_in(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> int:
    return sum(map(estimate_tokens, messages)) + tokens_in_tools(tools)


def _resilient_asr(loaded: Sequence[LoadedEngine], resources: Resources) -> ResilientAsr:
    settings = loaded[0].spec.settings.asr

    def wrapped(one: LoadedEngine) -> Asr:
        asr, is_metered = one.opened.engine, one.opened.capabilities.metered
        if isinstance(asr, LiveAsr):  # it guards itself, and its audio is not there to be sent twice
            asr.respell = simplified if settings.language == "zh" else asr.respell
            asr.count = resources.meter.charge_audio if is_metered else asr.count
            return asr
        guarded: Asr = GuardedAsr(MeteredAsr(asr, resources.meter) if is_metered else asr)
        if settings.hotwords:
            guarded = CheckedHotwords(guarded, settings.hotwords)
        return SimplifiedAsr(guarded) if settings.language == "zh" else guarded

    return ResilientAsr(failover_for(loaded, resources, list(map(wrapped, loaded))))


async def _resilient_tts(
    loaded: Sequence[LoadedEngine], resources: Resources, phrases: Sequence[str] = ()
) -> ResilientTts:
    """Each engine has its own cache, inside its breaker, so `phrases` can be said with every engine down."""
    cached = []
    for one in loaded:
        tts = (
            MeteredTts(one.opened.engine, resources.meter)
            if one.opened.capabilities.metered
            else one.opened.engine
        )
        cached.append(await with_phrase_cache(tts, one.spec.settings, [] if one.fault else phrases))
    # A server's TTS costs this machine nothing, so there is no load to take off it.
    is_loaded = resources.scheduler.is_loaded if loaded[0].opened.capabilities.local else lambda: False
    return ResilientTts(failover_for(loaded, resources, cached), is_loaded)


async def _load_turn_model(
    settings: Settings, resources: Resources, own: TurnDetector | None
) -> TurnDetector | None:
    model = own
    if model is None and settings.turn.model != "":
        path = await in_thread(lambda: fetch_turn_model_if_any(settings, resources.store, try_again=False))
        if path:
            from antiphon.engines.turn.smart_turn import SmartTurn

            await warm_up("turn", model := SmartTurn(path, resources.scheduler), settings)
    if model is None:
        return None
    deadline = Deadline("turn.model", settings.faults.asr_deadline_s, "faults.asr_deadline_s")
    return ResilientTurnDetector(
        Failover(Candidate("turn.model", model, deadline, Capabilities(repeatable=False)))
    )
