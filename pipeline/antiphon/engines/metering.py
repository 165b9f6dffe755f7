"""Counts what is sent to the engines that charge for it, for each call, whether or not it is ever heard."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.protocols import Asr, Llm, Speech, ToolSpec, Transcript, Tts
from antiphon.engines.runtime.job import current_job
from antiphon.messages import Message, ToolCall

UNITS = ("audio_s", "characters", "prompt_tokens", "output_tokens")


class Meter:
    def __init__(self) -> None:
        self._calls: dict[str | None, dict[str, float]] = {}

    def open(self, call_id: str) -> dict[str, float]:
        """The call's running totals."""
        return self._calls.setdefault(call_id, dict.fromkeys(UNITS, 0))

    def close(self, call_id: str) -> None:
        del self._calls[call_id]

    def charge(self, call_id: str | None, unit: str, amount: float) -> None:
        if call_id in self._calls:
            self._calls[call_id][unit] += amount

    def charge_audio(self, samples: int) -> None:
        self.charge(current_job().call_id, "audio_s", samples / LISTEN_RATE)


class MeteredAsr:
    def __init__(self, inner: Asr, meter: Meter) -> None:
        self._inner, self._meter = inner, meter

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        self._meter.charge_audio(len(audio))
        return await self._inner.transcribe(audio, prefix)


class MeteredTts:
    def __init__(self, inner: Tts, meter: Meter) -> None:
        self._inner, self._meter = inner, meter

    def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        self._meter.charge(current_job().call_id, "characters", len(text))
        return self._inner.stream(text, context)


class MeteredLlm:
    """A server gives its counts only at the end, so a request that is cancelled keeps the estimates."""

    def __init__(
        self, inner: Llm, meter: Meter, estimate: Callable[[Sequence[Message], Sequence[ToolSpec]], int]
    ) -> None:
        self._inner, self._meter, self._estimate = inner, meter, estimate

    async def stream(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[str | ToolCall, None]:
        job, charged = current_job(), Counter(prompt_tokens=self._estimate(messages, tools), output_tokens=0)
        charge = partial(self._meter.charge, job.call_id)
        charge("prompt_tokens", charged["prompt_tokens"])
        async with aclosing(self._inner.stream(messages, tools)) as pieces:
            async for piece in pieces:
                charged["output_tokens"] += 1
                charge("output_tokens", 1)
                yield piece
        for unit, estimate in charged.items():
            charge(unit, float(job.notes.get(unit, estimate)) - estimate)
