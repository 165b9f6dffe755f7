"""The two state machines, as tables. The diagrams in docs/turn-taking.md are drawn from them."""

from enum import StrEnum, auto
from typing import Literal

# Why a reply is due when the user has not just spoken: the client asked, a tool has finished, the call has
# begun, or the user has been silent for long.
Occasion = Literal["request", "tool", "greeting", "timeout"]
Source = Literal["voice", "commit", "say", Occasion]


class Floor(StrEnum):
    """What the user is doing."""

    OPEN = auto()  # nothing; a reply may be playing
    SPEAKING = auto()  # taking a turn
    PAUSING = auto()  # silent, and perhaps finished
    OVERLAP = auto()  # making a sound over a reply, which may not be meant as a turn
    DECIDING = auto()  # that sound has stopped, and its transcript will tell


class Phase(StrEnum):
    """Where a reply is in its life."""

    HELD = auto()  # behind the gate: not heard, stored or announced
    PLAYING = auto()  # free to be heard as soon as it has audio
    PAUSED = auto()
    ENDED = auto()


class Cue(StrEnum):
    VOICE = auto()
    VOICE_OVER_REPLY = auto()
    SILENCE = auto()
    REAL_SPEECH = auto()
    FALSE_ALARM = auto()
    TURN_OVER = auto()
    GATE_OPENS = auto()
    END = auto()


FLOOR: dict[tuple[Floor, Cue], Floor] = {
    (Floor.OPEN, Cue.VOICE): Floor.SPEAKING,
    (Floor.OPEN, Cue.VOICE_OVER_REPLY): Floor.OVERLAP,
    (Floor.SPEAKING, Cue.SILENCE): Floor.PAUSING,
    (Floor.SPEAKING, Cue.TURN_OVER): Floor.OPEN,
    (Floor.PAUSING, Cue.VOICE): Floor.SPEAKING,
    (Floor.PAUSING, Cue.TURN_OVER): Floor.OPEN,
    (Floor.OVERLAP, Cue.SILENCE): Floor.DECIDING,
    (Floor.OVERLAP, Cue.REAL_SPEECH): Floor.SPEAKING,
    (Floor.OVERLAP, Cue.FALSE_ALARM): Floor.OPEN,
    (Floor.DECIDING, Cue.VOICE): Floor.OVERLAP,
    (Floor.DECIDING, Cue.REAL_SPEECH): Floor.PAUSING,
    (Floor.DECIDING, Cue.FALSE_ALARM): Floor.OPEN,
}

REPLY: dict[tuple[Phase, Cue], Phase] = {
    (Phase.HELD, Cue.GATE_OPENS): Phase.PLAYING,
    (Phase.HELD, Cue.END): Phase.ENDED,
    (Phase.PLAYING, Cue.VOICE_OVER_REPLY): Phase.PAUSED,
    (Phase.PLAYING, Cue.END): Phase.ENDED,
    (Phase.PAUSED, Cue.FALSE_ALARM): Phase.PLAYING,
    (Phase.PAUSED, Cue.END): Phase.ENDED,
}


class Outcome(StrEnum):
    """How a turn, and its reply if it had one, came to an end."""

    COMPLETED = auto()
    INTERRUPTED = auto()  # the user spoke or typed over the reply
    CANCELLED = auto()  # the client asked
    EMPTY = auto()  # the sound held no words
    SILENCED = auto()  # the user only said "stop"
    UNANSWERED = auto()  # the client asks for replies itself, and did not
    FAILED = auto()
    HUNG_UP = auto()
    DISCARDED = auto()  # only a held reply ends so; its turn goes on
    CALLED = auto()  # a reply that called the client's tools; its turn goes on with their results
