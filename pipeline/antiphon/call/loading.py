"""Chooses, loads and warms the engines that the settings name. Each adapter is imported only if chosen."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.asr.guard import GuardedAsr
from antiphon.engines.fetching import fetch_embedded, fetch_turn_model_if_any
from antiphon.engines.protocols import Asr, Llm, Tts, TurnModel
from antiphon.engines.scheduler import Scheduler
from antiphon.engines.store import ModelStore
from antiphon.listen.silero import Silero
from antiphon.messages import Message
from antiphon.settings import DEFAULT_ASR, DEFAULT_LLM, DEFAULT_VOICE, EngineSettings, Settings
from antiphon.trace.vitals import Vitals

T = TypeVar("T")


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


@asynccontextmanager
async def open_engines(settings: Settings) -> AsyncIterator[Engines]:
    """Yields once every engine has answered a real request."""
    async with AsyncExitStack() as stack:
        scheduler = Scheduler()
        stack.callback(scheduler.close)
        loader = _Loader(settings, ModelStore(settings.models.dir), scheduler, stack)
        # Servers first, so that a wrong address is reported before a long download rather than after it.
        asr = await loader.asr() if settings.asr.is_remote else None
        llm = await loader.llm() if settings.llm.is_remote else None
        tts = await loader.tts() if settings.tts.is_remote else None
        await _aside(lambda: fetch_embedded(settings, loader.store))
        loading = _unless(asr, loader.asr), _unless(llm, loader.llm), _unless(tts, loader.tts)
        await asyncio.wait(loading)  # all of them, since a process cannot safely exit around a loading thread
        errors = [error for task in loading if (error := task.exception())]
        if errors:
            raise errors[0]
        yield Engines(
            GuardedAsr(loading[0].result()),
            loading[1].result(),
            loading[2].result(),
            Silero().stream,
            await loader.turn_model(),
            dict(sorted(loader.names.items())),
        )


def _unless(loaded: T | None, load: Callable[[], Awaitable[T]]) -> asyncio.Task[T]:
    async def get() -> T:
        return loaded or await load()

    return asyncio.create_task(get())


@dataclass
class _Loader:
    settings: Settings
    store: ModelStore
    scheduler: Scheduler
    stack: AsyncExitStack
    names: dict[str, dict[str, str | None]] = field(default_factory=dict)

    def _name(self, stage: str, settings: EngineSettings, model: str | None) -> None:
        device = "remote" if settings.is_remote else "cpu"  # no embedded engine runs anywhere else
        self.names[stage] = {"engine": settings.engine, "model": model, "device": device}

    async def asr(self) -> Asr:
        settings = self.settings.asr
        if settings.is_remote:
            from antiphon.engines.asr.remote import RemoteAsr

            asr: Asr = await self.stack.enter_async_context(aclosing(RemoteAsr(settings)))
        else:
            from antiphon.engines.asr.whisper import WhisperAsr, fetch_whisper

            asr = await _aside(
                lambda: WhisperAsr(fetch_whisper(settings, self.store), settings, self.scheduler)
            )
        self._name("asr", settings, settings.model or (None if settings.is_remote else DEFAULT_ASR))
        await asr.transcribe(_test_sound())
        return asr

    async def llm(self) -> Llm:
        settings = self.settings.llm
        if settings.is_remote:
            from antiphon.engines.llm.remote import RemoteLlm

            llm: Llm = await self.stack.enter_async_context(aclosing(RemoteLlm(settings)))
        else:
            from antiphon.engines.llm.embedded import EmbeddedLlm
            from antiphon.engines.llm.fetch import fetch_llm

            llm = await _aside(lambda: EmbeddedLlm(fetch_llm(settings, self.store), settings, self.scheduler))
        self._name("llm", settings, settings.model or (None if settings.is_remote else DEFAULT_LLM))
        # This also puts the system prompt into the model's prefix cache.
        system = [Message("system", settings.system_prompt)] if settings.system_prompt else []
        async with aclosing(llm.stream([*system, Message("user", "Hi")])) as stream:
            await anext(stream, None)
        return llm

    async def tts(self) -> Tts:
        settings = self.settings.tts
        if settings.is_remote:
            from antiphon.engines.tts.remote import RemoteTts

            tts: Tts = await self.stack.enter_async_context(aclosing(RemoteTts(settings)))
        else:
            from antiphon.engines.tts.piper import PiperTts, fetch_voice

            tts = await _aside(lambda: PiperTts(fetch_voice(settings, self.store), settings, self.scheduler))
        self._name("tts", settings, settings.model if settings.is_remote else settings.voice or DEFAULT_VOICE)
        async with aclosing(tts.stream("Ready.")) as stream:
            await anext(stream, None)
        return tts

    async def turn_model(self) -> TurnModel | None:
        path = await _aside(lambda: fetch_turn_model_if_any(self.settings, self.store, try_again=False))
        if path is None:
            return None
        from antiphon.engines.smart_turn import SmartTurn

        model = SmartTurn(path, self.scheduler)
        await model.score(_test_sound())
        return model


def _test_sound() -> Samples:
    return np.asarray(0.1 * np.sin(np.arange(LISTEN_RATE) * 0.08), np.float32)


async def _aside(work: Callable[[], T]) -> T:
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
