"""What a session tells whoever is running it. Ids are unique, and audio is mono at 24 kHz."""

from collections.abc import Mapping
from dataclasses import dataclass

from antiphon.audio.pcm import Samples
from antiphon.dialog.machines import Outcome
from antiphon.messages import Message, ToolCall
from antiphon.trace.record import Record


@dataclass(frozen=True)
class SpeechStarted:
    """Over a reply, this comes only once the speech is known to be an interruption."""

    item_id: str
    audio_start_ms: int


@dataclass(frozen=True)
class SpeechStopped:
    item_id: str
    audio_end_ms: int


@dataclass(frozen=True)
class SilenceTimedOut:
    item_id: str
    audio_start_ms: int
    audio_end_ms: int


@dataclass(frozen=True)
class TurnCommitted:
    item_id: str
    after: str | None  # the item before it


@dataclass(frozen=True)
class MessageAdded:
    item_id: str
    after: str | None
    message: Message


@dataclass(frozen=True)
class KeyPressed:
    key: str


@dataclass(frozen=True)
class PartialTranscript:
    item_id: str
    text: str
    stable: str  # the start of `text` that is unlikely to be revised


@dataclass(frozen=True)
class FinalTranscript:
    item_id: str
    text: str | None  # none when transcription failed
    seconds: float


@dataclass(frozen=True)
class ReplyStarted:
    """A reply is one item, or with tools one for each stretch of words between their calls."""

    reply_id: str
    spoken: bool = True
    in_history: bool = True
    metadata: Mapping[str, str] | None = None  # as whoever asked for the reply gave it


@dataclass(frozen=True)
class ItemStarted:
    reply_id: str
    item_id: str
    after: str | None


@dataclass(frozen=True)
class ReplyAudio:
    item_id: str
    samples: Samples


@dataclass(frozen=True)
class ReplyText:
    """The words of the chunk whose audio is starting; in a reply that is not spoken, the next token."""

    item_id: str
    text: str


@dataclass(frozen=True)
class ReplyHeard:
    """All the words played so far, by a client that reports its playback."""

    item_id: str
    text: str


@dataclass(frozen=True)
class ReplyPaused:
    item_id: str


@dataclass(frozen=True)
class ReplyResumed:
    item_id: str


@dataclass(frozen=True)
class ItemEnded:
    item_id: str
    outcome: Outcome
    heard: str


@dataclass(frozen=True)
class Usage:
    """In the language model's tokens, which are estimated where it does not count them."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class ReplyEnded:
    reply_id: str
    outcome: Outcome
    heard: str
    usage: Usage
    ran_out: bool  # it was stopped at the most tokens that were asked for
    error: str | None = None  # why it failed


@dataclass(frozen=True)
class ToolRequested:
    """The client is to run this, and add its result to the conversation."""

    reply_id: str
    item_id: str
    after: str | None
    call: ToolCall


@dataclass(frozen=True)
class ToolStarted:
    call: ToolCall


@dataclass(frozen=True)
class ToolFinished:
    call: ToolCall
    result: str  # a failure is a result too
    seconds: float


@dataclass(frozen=True)
class TurnFailed:
    reason: str


@dataclass(frozen=True)
class TurnTraced:
    record: Record


Event = (
    SpeechStarted
    | SpeechStopped
    | SilenceTimedOut
    | TurnCommitted
    | MessageAdded
    | KeyPressed
    | PartialTranscript
    | FinalTranscript
    | ReplyStarted
    | ItemStarted
    | ReplyAudio
    | ReplyText
    | ReplyHeard
    | ReplyPaused
    | ReplyResumed
    | ItemEnded
    | ReplyEnded
    | ToolRequested
    | ToolStarted
    | ToolFinished
    | TurnFailed
    | TurnTraced
)
