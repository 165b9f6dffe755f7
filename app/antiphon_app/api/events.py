"""What observers are told. These are promised to users, so they are fewer and plainer than a session's."""

from dataclasses import dataclass

from antiphon import events
from antiphon.messages import Message, ToolCall
from antiphon.trace.record import Record
from antiphon_app.calls.call import Call


class _OfACall:
    """Keeps the call out of an event's fields, so that `vars` and `asdict` give plain data."""

    __slots__ = ("_call",)
    _call: Call

    @property
    def call(self) -> Call:
        return self._call

    def __getstate__(self) -> dict[str, object]:
        return vars(self)


@dataclass(frozen=True)
class Event(_OfACall):
    call_id: str


@dataclass(frozen=True)
class CallStarted(Event):
    """A call's first event."""


@dataclass(frozen=True)
class CallEnded(Event):
    """A call's last event."""

    reason: str = "caller_hung_up"
    conversation: tuple[Message, ...] = ()  # as it was heard


@dataclass(frozen=True)
class UserSilent(Event):
    """Nobody has spoken for `call.silence_s`."""

    count: int  # how many times running


@dataclass(frozen=True)
class UserStarted(Event):
    """The user began to speak. Over a reply, this comes once the speech is known to be an interruption."""


@dataclass(frozen=True)
class UserSaid(Event):
    text: str  # transcribed or typed


@dataclass(frozen=True)
class KeyPressed(Event):
    """On a telephone's keypad."""

    key: str


@dataclass(frozen=True)
class ReplyStarted(Event):
    """Never for a speculative reply that was thrown away."""


@dataclass(frozen=True)
class ReplyEnded(Event):
    text: str  # as far as it was heard
    outcome: str  # as in a trace


@dataclass(frozen=True)
class ToolStarted(Event):
    tool_call: ToolCall


@dataclass(frozen=True)
class ToolFinished(Event):
    tool_call: ToolCall
    result: str  # a failure is a result too
    seconds: float


@dataclass(frozen=True)
class TurnFailed(Event):
    reason: str


@dataclass(frozen=True)
class TurnTraced(Event):
    trace: Record


def made_public(call_id: str, event: events.Event) -> Event | None:
    match event:
        case events.SpeechStarted():
            return UserStarted(call_id)
        case events.FinalTranscript(text=text) | events.MessageAdded(message=Message("user", text)) if text:
            return UserSaid(call_id, text)
        case events.KeyPressed():
            return KeyPressed(call_id, event.key)
        case events.ReplyStarted():
            return ReplyStarted(call_id)
        case events.ReplyEnded():
            return ReplyEnded(call_id, event.heard, str(event.outcome))
        case events.ToolStarted():
            return ToolStarted(call_id, event.call)
        case events.ToolFinished():
            return ToolFinished(call_id, event.call, event.result, event.seconds)
        case events.TurnFailed():
            return TurnFailed(call_id, event.reason)
        case events.TurnTraced():
            return TurnTraced(call_id, event.record)
    return None
