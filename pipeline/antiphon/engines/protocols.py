"""What the pipeline needs from a model. Closing a stream cancels the work behind it."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from antiphon.audio.pcm import Samples
from antiphon.engines.capabilities import Capabilities
from antiphon.messages import Message, ToolCall


@dataclass(frozen=True)
class Transcript:
    text: str  # empty when the audio holds no words
    confidence: float = 1.0  # from 0 to 1; engines that cannot tell leave it at 1
    end_of_turn: float | None = None  # the probability that the speaker has finished, if the engine can tell


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, object]  # a JSON Schema


@dataclass(frozen=True)
class WordEnd:
    """`text[:offset]` has been spoken once `seconds` of the stream's audio have played."""

    offset: int
    seconds: float


@dataclass(frozen=True)
class Speech:
    samples: Samples
    rate: int
    words: tuple[WordEnd, ...] = ()  # given no later than the audio that they describe


class Asr(Protocol):
    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        """All the words in 16 kHz `audio`. `prefix` is a hint: how earlier passes agreed that it begins."""


class StreamingAsr(Protocol):
    def stream(self, audio: AsyncIterator[Samples]) -> AsyncGenerator[Transcript, None]:
        """All the words so far, whenever they change. `audio` comes as it is spoken, and ends at a pause."""


class Llm(Protocol):
    def stream(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[str | ToolCall, None]:
        """The reply to `messages`, as it is written."""


class Prefills(Protocol):
    """An LLM that declares `prefills`: it can read a conversation before it is asked to continue it."""

    async def prefill(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> None: ...


class Tts(Protocol):
    def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        """`text` aloud. `context` is what the same reply said just before it."""


class DeclaredTts(Tts, Protocol):
    """A TTS as the loader hands it on."""

    @property
    def capabilities(self) -> Capabilities: ...


class TurnDetector(Protocol):
    async def score(self, audio: Samples, text: str = "") -> float:
        """The probability that the speaker of 16 kHz `audio` has finished. `text` is their words so far."""
