"""What turn-taking can be told."""

from dataclasses import dataclass, field

from antiphon.dialog.machines import Occasion, Outcome
from antiphon.dialog.overlap import Backdrop
from antiphon.dialog.state import Policy


@dataclass(frozen=True)
class VoiceStarted:
    may_be_echo: bool = False


@dataclass(frozen=True)
class VoicePaused:
    under_load: bool = False  # other callers are waiting, so no reply is begun on a guess


@dataclass(frozen=True)
class Endpointed:
    """The pause has lasted long enough for the turn to be over."""


@dataclass(frozen=True)
class Transcribed:
    take: int
    text: str
    confidence: float = 1.0
    failed: bool = False
    backdrop: Backdrop = field(default_factory=Backdrop)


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
class HungUp:
    pass


Fact = (
    VoiceStarted
    | VoicePaused
    | Endpointed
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
    | HungUp
)
