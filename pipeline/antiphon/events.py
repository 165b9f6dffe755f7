"""What a session tells whoever is running it. Ids are unique, and audio is mono at 24 kHz."""

from dataclasses import dataclass

from antiphon.audio.pcm import Samples
from antiphon.dialog.machines import Outcome
from antiphon.messages import Message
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
class TurnCommitted:
    item_id: str


@dataclass(frozen=True)
class MessageAdded:
    item_id: str
    message: Message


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
    item_id: str


@dataclass(frozen=True)
class ReplyAudio:
    item_id: str
    samples: Samples


@dataclass(frozen=True)
class ReplyText:
    """The words of the chunk whose audio is starting."""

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
class ReplyEnded:
    item_id: str
    outcome: Outcome
    heard: str


@dataclass(frozen=True)
class TurnFailed:
    reason: str


@dataclass(frozen=True)
class TurnTraced:
    record: Record


Event = (
    SpeechStarted
    | SpeechStopped
    | TurnCommitted
    | MessageAdded
    | PartialTranscript
    | FinalTranscript
    | ReplyStarted
    | ReplyAudio
    | ReplyText
    | ReplyHeard
    | ReplyPaused
    | ReplyResumed
    | ReplyEnded
    | TurnFailed
    | TurnTraced
)
