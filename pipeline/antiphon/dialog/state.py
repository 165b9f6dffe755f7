"""Everything that turn-taking remembers. It is immutable, and holds neither audio nor tokens."""

from dataclasses import dataclass, field

from antiphon.dialog.endpointer import Endpointing, Wait
from antiphon.dialog.machines import Floor, Occasion, Phase
from antiphon.dialog.pauses import Pause, PauseProfile
from antiphon.dialog.words import Words
from antiphon.scripts import joined


@dataclass(frozen=True)
class Policy:
    words: Words
    auto_reply: bool = True
    speculate: bool = True
    reprompt: bool = False
    apologises: bool = False  # when the recogniser fails
    interruptible: bool = True  # if not, what the user says over a reply is answered after it
    idle_s: float | None = None  # the silence after which the assistant speaks up
    endpointing: Endpointing | None = None  # none when silence ends no turn, as in push-to-talk


@dataclass(frozen=True)
class EndedTurn:
    """The last spoken turn, kept in case the user had not finished it."""

    turn: int
    text: str
    pauses: tuple[Pause, ...]
    profile: PauseProfile  # as it was before this turn


@dataclass(frozen=True)
class Utterance:
    """The speech that holds the floor. A *take* is one transcription of it, up to some moment."""

    id: int
    turn: int  # provisional during an overlap
    take: int | None = None  # the take that covers all of it; none while the voice goes on
    text: str | None = None  # that take's words, once they are known
    guess: str = ""  # until then, what a draft may answer
    failed: bool = False
    interrupted: bool = False  # it cut a reply short
    refused: bool = False  # the client has cancelled its reply in advance
    drafts: int = 0
    under_load: bool = False
    asked: bool = False  # it follows a question from the assistant
    question: str = ""
    in_noise: bool = False
    completeness: float | None = None
    pauses: tuple[Pause, ...] = ()
    resumes: EndedTurn | None = None  # it began so soon after that turn's reply that it may be the rest of it
    is_scored: bool = False  # the end-of-turn model has answered about this pause
    score: float | None = None
    asr_score: float | None = None
    wait: Wait | None = None  # the silence that is being waited for

    @property
    def mean_score(self) -> float | None:
        """The probability that the turn is over, by the end-of-turn model and the ASR, as far as they say."""
        scores = [score for score in (self.score, self.asr_score) if score is not None]
        return sum(scores) / len(scores) if scores else None

    @property
    def whole_text(self) -> str:
        """Its words, after those of the turn that it resumes."""
        return joined(self.resumes.text if self.resumes else "", self.text or "")


@dataclass(frozen=True)
class Line:
    """Words that the user's program wants said."""

    number: int
    interruptible: bool = True


@dataclass(frozen=True)
class Reply:
    id: int
    turn: int
    phase: Phase = Phase.HELD
    greets: bool = False
    asks_again: bool = False
    line: int | None = None
    protected: bool = False  # nothing but the end of the call may cut it short
    begun: bool = False  # false while it waits for a transcript
    outdated: bool = False  # the conversation has changed since it began, or nobody asked for it
    wants_tools: bool = False


@dataclass(frozen=True)
class Dialog:
    policy: Policy
    floor: Floor = Floor.OPEN
    utterance: Utterance | None = None
    reply: Reply | None = None  # an ended reply is forgotten, so at most one is ever audible
    awaited: tuple[tuple[int, int], ...] = ()  # (take, turn) of committed turns still being transcribed
    unanswered: int | None = None  # a committed turn that the client may yet ask a reply to
    calling: int | None = None  # a turn whose reply called the client's tools, and may yet go on
    wordless: bool = False  # the last committed turn held no words
    misheard: bool = False  # or could not be transcribed
    owed: Occasion | None = None  # a reply that waits for everyone to be quiet
    profile: PauseProfile = field(default_factory=PauseProfile)
    ended: EndedTurn | None = None
    asked_again: bool = False  # since the user last said something
    lines: tuple[Line, ...] = ()  # that wait for the floor
    on_hold: bool = False  # the program is opening or closing the call, so nobody is answered
    hung_up: bool = False
    false_pauses: int = 0
    turns: int = 0
    last_id: int = 0  # utterances, takes and replies share one rising series

    @property
    def is_replying(self) -> bool:
        """Whether there is a reply that the client knows of."""
        return self.reply is not None and self.reply.phase is not Phase.HELD

    @property
    def is_protected(self) -> bool:
        return self.reply is not None and self.reply.protected

    @property
    def is_interruptible(self) -> bool:
        return self.policy.interruptible and not self.is_protected

    @property
    def is_overlap(self) -> bool:
        return self.floor in (Floor.OVERLAP, Floor.DECIDING)

    @property
    def is_quiet(self) -> bool:
        return self.floor is Floor.OPEN and self.reply is None and not self.hung_up

    @property
    def is_at_rest(self) -> bool:
        """Whether only the user can be expected to go on."""
        return self.is_quiet and not (
            self.awaited or self.unanswered or self.calling or self.owed or self.lines
        )

    @property
    def can_cancel(self) -> bool:
        return self.is_replying or self.utterance is not None

    @property
    def can_reply(self) -> bool:
        return self.reply is None or self.reply.phase is Phase.HELD or self.reply.outdated
