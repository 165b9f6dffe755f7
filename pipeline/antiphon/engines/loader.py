"""Loads and warms the engines that the settings name."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from antiphon.audio.pcm import Samples
from antiphon.engines.asr.chinese import SimplifiedAsr
from antiphon.engines.asr.guard import GuardedAsr
from antiphon.engines.capabilities import VoiceTraits, traits_of
from antiphon.engines.fetching import fetch_turn_model_if_any
from antiphon.engines.protocols import Asr, Llm, Tts, TurnModel
from antiphon.engines.resilience.deadline import Deadline
from antiphon.engines.resilience.failover import Candidate, Failover
from antiphon.engines.resilience.resilient import ResilientAsr, ResilientLlm, ResilientTts, ResilientTurnModel
from antiphon.engines.runtime.opening import Resources, in_thread
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.stages import Post, failover_for, open_stages
from antiphon.engines.trials import warm
from antiphon.listen.vad.silero import Silero
from antiphon.settings import Settings
from antiphon.speak.synthesis.cache import with_phrase_cache
from antiphon.tools.toolbox import Toolbox
from antiphon.trace.vitals import Vitals


@dataclass(frozen=True)
class Engines:
    """Loaded once, and shared by every call."""

    asr: Asr
    llm: Llm
    tts: Tts
    speech_probability: Callable[[], Callable[[Samples], float]]  # makes one call's own speech model
    turn_model: TurnModel | None = None
    names: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by stage, for traces
    vitals: Vitals = field(default_factory=Vitals)
    voice_traits: VoiceTraits = field(default_factory=VoiceTraits)
    tools: Toolbox = field(default_factory=Toolbox)
    calls_tools: bool = True  # whether the language model can
    trouble: Callable[[], str | None] = lambda: None  # what only a restart can mend, if anything
    is_loaded: Callable[[], bool] = lambda: False  # whether callers are waiting behind each other's work


@dataclass(frozen=True)
class OwnEngines:
    """Objects to use in place of the engines that the settings name."""

    asr: Asr | None = None
    llm: Llm | None = None
    tts: Tts | None = None


@asynccontextmanager
async def open_engines(settings: Settings, own: OwnEngines | None = None) -> AsyncIterator[Engines]:
    """Yields once every stage has answered a real request."""
    async with open_resources(settings) as resources:
        stages = await open_stages(settings, resources, vars(own or OwnEngines()))
        llm = ResilientLlm(failover_for(stages["llm"], resources))
        phrases = [settings.llm.greeting, settings.turn.reprompt, settings.faults.apology]
        tts = await _voice(stages["tts"], resources, phrases)
        yield Engines(
            _ear(stages["asr"], resources),
            llm,
            tts,
            Silero().stream,
            await _open_turn_model(settings, resources),
            {stage: posts[0].describe() for stage, posts in stages.items()},
            voice_traits=traits_of(tts),
            calls_tools=getattr(llm, "calls_tools", True),
            trouble=partial(trouble_in, resources.scheduler, settings),
            is_loaded=resources.scheduler.is_loaded,
        )


@asynccontextmanager
async def open_voice(settings: Settings, own: Tts | None = None) -> AsyncIterator[Tts]:
    """The voice alone, warm, with its deadline, fallback and phrase cache."""
    async with open_resources(settings) as resources:
        yield await load_voice(settings, resources, own)


async def load_voice(settings: Settings, resources: Resources, own: Tts | None = None) -> Tts:
    stages = await open_stages(settings, resources, {"tts": own})
    return await _voice(stages["tts"], resources)


async def load_recogniser(settings: Settings, resources: Resources) -> Asr:
    stages = await open_stages(settings, resources, {"asr": None})
    return ResilientAsr(failover_for(stages["asr"], resources))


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


def _ear(posts: Sequence[Post], resources: Resources) -> Asr:
    asr = GuardedAsr(ResilientAsr(failover_for(posts, resources)))
    return SimplifiedAsr(asr) if posts[0].settings.asr.language == "zh" else asr


async def _voice(posts: Sequence[Post], resources: Resources, phrases: Sequence[str] = ()) -> Tts:
    """Each voice has its own cache, inside its breaker, so `phrases` can be said with every voice down."""
    cached = [await with_phrase_cache(p.engine, p.settings, [] if p.fault else phrases) for p in posts]
    # A server's voice costs this machine nothing, so there is no load to take off it.
    is_loaded = (lambda: False) if posts[0].section.is_remote else resources.scheduler.is_loaded
    return ResilientTts(failover_for(posts, resources, cached), is_loaded)


async def _open_turn_model(settings: Settings, resources: Resources) -> TurnModel | None:
    path = await in_thread(lambda: fetch_turn_model_if_any(settings, resources.store, try_again=False))
    if path is None:
        return None
    from antiphon.engines.turn.smart_turn import SmartTurn

    model = SmartTurn(path, resources.scheduler)
    await warm("turn", model, settings)
    deadline = Deadline("turn.model", settings.faults.asr_deadline_s, "faults.asr_deadline_s")
    return ResilientTurnModel(Failover(Candidate("turn.model", model, deadline, repeatable=False)))
