"""Loads and warms the engines that the settings name."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.asr.choice import open_asr
from antiphon.engines.asr.guard import GuardedAsr
from antiphon.engines.fetching import fetch_embedded, fetch_turn_model_if_any
from antiphon.engines.llm.choice import open_llm
from antiphon.engines.opening import Opened, Resources, aside
from antiphon.engines.protocols import Asr, Llm, Tts, TurnModel
from antiphon.engines.scheduler import Scheduler
from antiphon.engines.store import ModelStore
from antiphon.engines.tts.choice import open_tts
from antiphon.engines.tts.traits import VoiceTraits, traits_of
from antiphon.listen.silero import Silero
from antiphon.messages import Message
from antiphon.settings import Settings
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


@dataclass(frozen=True)
class OwnEngines:
    """Objects to use in place of the engines that the settings name."""

    asr: Asr | None = None
    llm: Llm | None = None
    tts: Tts | None = None


@asynccontextmanager
async def open_engines(settings: Settings, own: OwnEngines | None = None) -> AsyncIterator[Engines]:
    """Yields once every engine has answered a real request."""
    async with AsyncExitStack() as stack:
        resources = Resources(ModelStore(settings.models.dir), Scheduler(), stack)
        stack.callback(resources.scheduler.close)
        warm = {"asr": _warm_asr, "llm": _warm_llm, "tts": _warm_tts}
        opened: dict[str, Opened[Any]] = {}
        for stage in warm:
            if engine := getattr(own, stage, None):
                opened[stage] = Opened(engine, type(engine).__name__, "own")
            elif getattr(settings, stage).is_remote:
                # Servers first, so that a wrong address is reported before a long download, not after it.
                opened[stage] = await warm[stage](settings, resources)
        local = [stage for stage in warm if stage not in opened]
        await aside(lambda: fetch_embedded(settings, resources.store, local))
        # All of them are waited for, since a process cannot safely exit around a loading thread.
        loaded = await asyncio.gather(*(warm[s](settings, resources) for s in local), return_exceptions=True)
        for stage, result in zip(local, loaded, strict=True):
            if isinstance(result, BaseException):
                raise result
            opened[stage] = result
        yield Engines(
            GuardedAsr(opened["asr"].engine),
            opened["llm"].engine,
            opened["tts"].engine,
            Silero().stream,
            await _warm_turn_model(settings, resources),
            {stage: _name(getattr(settings, stage).engine, opened[stage]) for stage in warm},
            voice_traits=traits_of(opened["tts"].engine),
            calls_tools=getattr(opened["llm"].engine, "calls_tools", True),
        )


def _name(engine: str, opened: Opened[Any]) -> dict[str, str | None]:
    return {"engine": engine, "model": opened.model, "device": opened.device}


async def _warm_asr(settings: Settings, resources: Resources) -> Opened[Any]:
    asr = await open_asr(settings.asr, resources)
    await asr.engine.transcribe(_test_sound())
    return asr


async def _warm_llm(settings: Settings, resources: Resources) -> Opened[Any]:
    llm = await open_llm(settings.llm, resources)
    # This also puts the system prompt into the model's prefix cache.
    system = [Message("system", settings.llm.system_prompt)] if settings.llm.system_prompt else []
    async with aclosing(llm.engine.stream([*system, Message("user", "Hi")])) as stream:
        await anext(stream, None)
    return llm


async def _warm_tts(settings: Settings, resources: Resources) -> Opened[Any]:
    tts = await open_tts(settings.tts, resources)
    async with aclosing(tts.engine.stream("Ready.")) as stream:
        await anext(stream, None)
    return tts


async def _warm_turn_model(settings: Settings, resources: Resources) -> TurnModel | None:
    path = await aside(lambda: fetch_turn_model_if_any(settings, resources.store, try_again=False))
    if path is None:
        return None
    from antiphon.engines.smart_turn import SmartTurn

    model = SmartTurn(path, resources.scheduler)
    await model.score(_test_sound())
    return model


def _test_sound() -> Samples:
    return np.asarray(0.1 * np.sin(np.arange(LISTEN_RATE) * 0.08), np.float32)
