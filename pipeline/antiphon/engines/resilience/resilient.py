"""Each engine Protocol over a Failover: deadlines, a retry and a fallback, behind the same one method."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from copy import copy
from dataclasses import replace
from typing import Generic, Self, TypeVar, cast

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.asr.live import listen_with
from antiphon.engines.llm.speakable import speakable
from antiphon.engines.protocols import Asr, Llm, Prefills, Speech, ToolSpec, Transcript, Tts, TurnDetector
from antiphon.engines.resilience.failover import Failover
from antiphon.engines.runtime.audio_feed import AudioFeed
from antiphon.engines.runtime.job import Voicing, current_job
from antiphon.messages import Message, ToolCall

E = TypeVar("E")
T = TypeVar("T")

# Longer input gets longer: as much as an engine at twice the speed of speech would need.
EXTRA_PER_SPOKEN_S = 0.5
CHARACTERS_PER_S = 14
REPLIES_REMEMBERED = 4096


class _Resilient(Generic[E]):
    def __init__(self, engines: Failover[E]) -> None:
        self.capabilities = engines.primary.capabilities
        self._engines = engines


class ResilientAsr(_Resilient[Asr]):
    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        extra_s = EXTRA_PER_SPOKEN_S * len(audio) / LISTEN_RATE
        return await _only(self._engines.stream(lambda asr: once(asr.transcribe(audio, prefix)), extra_s))

    async def listen(self, feed: AudioFeed, show: Callable[[str], None]) -> Transcript:
        """For speech that is still going on. `show` gets the interim words."""
        return await _only(self._engines.stream(lambda asr: once(listen_with(asr, feed, show))))


class ResilientTurnDetector(_Resilient[TurnDetector]):
    async def score(self, audio: Samples, text: str = "") -> float:
        return await _only(self._engines.stream(lambda model: once(model.score(audio, text))))


class ResilientLlm(_Resilient[Llm]):
    def stream(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[str | ToolCall, None]:
        return self._engines.stream(lambda llm: speakable(llm.stream(messages, tools)))

    async def prefill(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> None:
        """Has the LLM that would answer now read `messages` ahead of time, if it can."""
        candidate = self._engines.in_order()[0]
        if candidate.capabilities.prefills and candidate.fault is None:
            await cast(Prefills, candidate.engine).prefill(messages, tools)

    def without_tools(self) -> Self:
        """The same LLM, for when its server has turned out to refuse tools."""
        llm = copy(self)
        llm.capabilities = replace(self.capabilities, calls_tools=False)
        return llm


class ResilientTts(_Resilient[Tts]):
    """Gives a reply that begins while `is_loaded` to the fallback, and keeps each reply to one voice."""

    def __init__(self, engines: Failover[Tts], is_loaded: Callable[[], bool] = lambda: False) -> None:
        super().__init__(engines)
        self._is_loaded = is_loaded
        self._replies: dict[str, str | None] = {}  # by request id: why it has the fallback's voice, if it has

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        reply, report = current_job().request_id, current_job().report
        if reply not in self._replies:
            self._remember(reply, reason := "load" if self._is_loaded() else None)
        else:
            reason = self._replies[reply]
        extra_s = EXTRA_PER_SPOKEN_S * len(text) / CHARACTERS_PER_S
        speaking = self._engines.stream(lambda tts: self._speak(tts, text, context), extra_s, reason)
        async with aclosing(speaking):
            async for speech in speaking:
                self._remember(reply, report.fallback)
                yield speech

    def _speak(self, tts: Tts, text: str, context: str) -> AsyncGenerator[Speech, None]:
        if (fallback := self._engines.fallback) and tts is fallback.engine:
            job, traits = current_job(), fallback.capabilities.voice
            voice = job.voicing.voice if job.voicing.voice in traits.voices else None
            job.voicing = Voicing(voice, job.voicing.speed if traits.changes_speed else 1)
        return tts.stream(text, context)

    def _remember(self, reply: str | None, reason: str | None) -> None:
        if reply is not None and self._engines.fallback:
            self._replies[reply] = reason
            if len(self._replies) > REPLIES_REMEMBERED:
                del self._replies[next(iter(self._replies))]


async def once(result: Awaitable[T]) -> AsyncGenerator[T, None]:
    """A single result as a stream, so that one set of rules serves every stage."""
    yield await result


async def _only(stream: AsyncGenerator[T, None]) -> T:
    (result,) = [piece async for piece in stream]
    return result
