"""What turn-taking can be told."""

from dataclasses import dataclass, field

from antiphon.dialog.machines import Occasion, Outcome
from antiphon.dialog.overlap import Backdrop
from antiphon.dialog.pauses import PauseProfile
from antiphon.dialog.state import Line, Policy


@dataclass(frozen=True)
class VoiceStarted:
    may_be_echo: bool = False
    pause_s: float | None = None  # the silence since the user's voice was last heard
    heard_s: float = 0.0  # how much of the reply under way has been played


@dataclass(frozen=True)
class VoicePaused:
    under_load: bool = False  # other callers are waiting, so no reply is begun on a guess
    asked: bool = False  # the assistant's last sentence was a question
    question: str = ""  # that sentence
    in_noise: bool = False  # the room is loud enough to hide soft syllables
    guess: str = ""  # interim words that may be all of them


@dataclass(frozen=True)
class SilenceLasted:
    take: int  # names the pause
    seconds: float


@dataclass(frozen=True)
class TurnScored:
    take: int
    score: float | None  # the probability that the turn is over; none if the model failed


@dataclass(frozen=True)
class Endpointed:
    """The turn is over whatever the evidence: it is too long, or its audio has stopped coming."""


@dataclass(frozen=True)
class InterimHeard:
    text: str
    stable: str  # the start of `text` that is unlikely to be revised


@dataclass(frozen=True)
class Transcribed:
    take: int
    text: str
    confidence: float = 1.0
    failed: bool = False
    backdrop: Backdrop = field(default_factory=Backdrop)
    completeness: float | None = None  # the log-odds that an utterance ends on these words
    end_of_turn: float | None = None  # the ASR's own probability that the turn is over


@dataclass(frozen=True)
class CheckDue:
    """Time to look at an overlap that is still going on."""

    utterance: int


@dataclass(frozen=True)
class VerdictDue:
    """An overlap has kept the reply paused for as long as it may."""

    utterance: int


@dataclass(frozen=True)
class IdleDue:
    """The call came to rest as long ago as the policy allows. `mark` tells whether it has stayed so."""

    mark: int


@dataclass(frozen=True)
class ToolsWanted:
    reply: int


@dataclass(frozen=True)
class ReplyOwed:
    """There is something to say, as soon as that interrupts nobody."""

    occasion: Occasion


@dataclass(frozen=True)
class ReplyFinished:
    reply: int
    outcome: Outcome


@dataclass(frozen=True)
class CommitRequested:
    pass


@dataclass(frozen=True)
class ClearRequested:
    pass


@dataclass(frozen=True)
class ReplyRequested:
    pass


@dataclass(frozen=True)
class CancelRequested:
    pass


@dataclass(frozen=True)
class ContextChanged:
    """History, instructions or policy are no longer what the live reply was written for."""

    policy: Policy


@dataclass(frozen=True)
class PausesRecalled:
    """The program knows this caller's pauses from an earlier call."""

    profile: PauseProfile


@dataclass(frozen=True)
class LineRequested:
    line: Line


@dataclass(frozen=True)
class ReplyProtected:
    """A tool has begun or finished saying something, within the reply, that must be heard whole."""

    is_protected: bool


@dataclass(frozen=True)
class HoldChanged:
    on_hold: bool


@dataclass(frozen=True)
class HungUp:
    pass


Fact = (
    VoiceStarted
    | VoicePaused
    | SilenceLasted
    | TurnScored
    | Endpointed
    | InterimHeard
    | Transcribed
    | CheckDue
    | VerdictDue
    | IdleDue
    | ToolsWanted
    | ReplyOwed
    | ReplyFinished
    | CommitRequested
    | ClearRequested
    | ReplyRequested
    | CancelRequested
    | ContextChanged
    | PausesRecalled
    | LineRequested
    | ReplyProtected
    | HoldChanged
    | HungUp
)
