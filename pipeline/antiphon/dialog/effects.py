"""What turn-taking asks the session to do."""

from dataclasses import dataclass

from antiphon.dialog.facts import Fact
from antiphon.dialog.machines import Outcome, Source


@dataclass(frozen=True)
class OpenTurn:
    turn: int
    source: Source


@dataclass(frozen=True)
class Transcribe:
    take: int
    turn: int
    for_verdict: bool = False


@dataclass(frozen=True)
class ScoreTurn:
    """Ask the end-of-turn model about this pause, by the time that it has lasted `after_s`."""

    take: int
    after_s: float


@dataclass(frozen=True)
class AwaitSilence:
    """Report when this pause has lasted `seconds`. It replaces any earlier wait."""

    take: int
    seconds: float
    why: str


@dataclass(frozen=True)
class ShareInterim:
    turn: int
    text: str
    stable: str


@dataclass(frozen=True)
class EndUtterance:
    """Stop collecting speech. A committed turn takes its place in history, words or not."""

    turn: int | None  # none for a sound that never became a turn
    commit: bool = False


@dataclass(frozen=True)
class StoreTranscript:
    turn: int
    text: str | None  # none when transcription failed


@dataclass(frozen=True)
class CloseTurn:
    turn: int
    outcome: Outcome


@dataclass(frozen=True)
class BeginReply:
    reply: int
    turn: int
    draft_for: str = ""  # words that are not in history yet
    wordless: bool = False  # the user made only a sound
    greets: bool = False
    misheard: bool = False  # the recogniser failed, so the reply is an apology
    asks_again: bool = False  # the answer to its question could not be made out
    line: int | None = None  # of the program's, to say in place of a reply


@dataclass(frozen=True)
class OpenGate:
    reply: int
    turn: int


@dataclass(frozen=True)
class RunTools:
    """Start the calls that the reply has made. From here on they can outlive it."""

    reply: int


@dataclass(frozen=True)
class PauseReply:
    reply: int


@dataclass(frozen=True)
class ResumeReply:
    reply: int


@dataclass(frozen=True)
class EndReply:
    reply: int
    turn: int
    outcome: Outcome
    cut_in: bool = False  # the user had not finished, so the words that were played leave history


@dataclass(frozen=True)
class SetTimer:
    seconds: float
    fact: Fact


Effect = (
    OpenTurn
    | Transcribe
    | ScoreTurn
    | AwaitSilence
    | ShareInterim
    | EndUtterance
    | StoreTranscript
    | CloseTurn
    | BeginReply
    | OpenGate
    | RunTools
    | PauseReply
    | ResumeReply
    | EndReply
    | SetTimer
)
