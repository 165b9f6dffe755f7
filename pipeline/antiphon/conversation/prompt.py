"""From a conversation's messages to a prompt that any model server accepts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from antiphon.messages import Message, ToolCall

MESSAGE_TOKENS = 6  # a chat template's wrapping of one message
SHORTENED = " [The middle of this message was left out because it is too long.] "
PENDING = "[No result yet: the tool is still running. Do not call it again. Its result will follow.]"


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    shortened: bool = False  # the last turn did not fit whole

    @property
    def tool_rounds(self) -> int:
        """How many times running the model has just called tools."""
        rounds = 0
        for message in reversed(self.messages):
            if message.role != "tool" and not message.tool_calls:
                break
            rounds += bool(message.tool_calls)
        return rounds


def count_tokens(text: str) -> int:
    """Errs high, since the model's tokeniser may be on another machine."""
    digits = sum(map(str.isdigit, text))  # most tokenisers spend a token on each
    return digits + (len(text.encode(errors="replace")) - digits + 2) // 3


def estimate_tokens(message: Message) -> int:
    return MESSAGE_TOKENS + count_tokens(
        message.text + "".join(c.name + c.arguments for c in message.tool_calls)
    )


def arrange(messages: Sequence[Message], earlier_calls: Iterable[ToolCall] = ()) -> list[Message]:
    """Follows each call with its result, or with a note that it has none yet.

    A result that came after the talk had moved on takes its call along, so that the model reads it as news.
    One whose call is neither here nor among `earlier_calls` is left out.
    """
    results = {message.answers: message for message in messages if message.answers}
    calls = {call.id: call for call in earlier_calls}
    calls |= {call.id: call for message in messages for call in message.tool_calls}
    late = _answered_late(messages)
    arranged: list[Message] = []
    batch: list[ToolCall] = []

    def close_batch() -> None:
        if batch:
            said = (
                arranged.pop() if arranged and arranged[-1].role == "assistant" else Message("assistant", "")
            )
            arranged.append(replace(said, tool_calls=tuple(map(_acceptable, batch))))
            arranged.extend(results.get(call.id, Message("tool", PENDING, answers=call.id)) for call in batch)
            batch.clear()

    for message in messages:
        if message.answers:
            close_batch()
            if message.answers in late and message.answers in calls:
                batch.append(calls[message.answers])
                close_batch()
        elif message.text:
            close_batch()
            _append(arranged, replace(message, tool_calls=()) if message.tool_calls else message)
        batch += [call for call in message.tool_calls if call.id not in late]
    close_batch()
    return arranged


def fit(messages: list[Message], room: int) -> bool:
    """Shortens the longest texts until all fit. Returns whether that was needed."""
    sizes = [estimate_tokens(message) for message in messages]
    if sum(sizes) <= room:
        return False
    left = len(messages)
    for at in sorted(range(len(messages)), key=sizes.__getitem__):
        if sizes[at] > room // left:
            messages[at] = _shorten(messages[at], room // left)
        room, left = room - estimate_tokens(messages[at]), left - 1
    return True


def _answered_late(messages: Sequence[Message]) -> set[str]:
    late, just_called = set(), set[str]()
    for message in messages:
        if message.answers and message.answers not in just_called:
            late.add(message.answers)
        elif message.text and not message.answers:
            just_called.clear()
        just_called.update(call.id for call in message.tool_calls)
    return late


def _acceptable(call: ToolCall) -> ToolCall:
    """Servers parse the arguments in a prompt, and refuse all of it if they cannot."""
    return call if call.is_well_formed else replace(call, arguments="{}")


def _append(arranged: list[Message], message: Message) -> None:
    """A user who went on after a pause made two items, but said one thing."""
    if arranged and arranged[-1].role == message.role == "user":
        message = Message("user", f"{arranged.pop().text} {message.text}")
    arranged.append(message)


def _shorten(message: Message, allowed: int) -> Message:
    """Keeps both ends, which is where people put their question."""
    text, keep = message.text, min(len(message.text) // 2, 2 * max(allowed, 0))
    while len(text) > len(SHORTENED):
        keep = keep * 9 // 10
        shorter = replace(message, text=text[:keep] + SHORTENED + text[len(text) - keep :])
        if not keep or estimate_tokens(shorter) <= allowed:
            return shorter
    return message
