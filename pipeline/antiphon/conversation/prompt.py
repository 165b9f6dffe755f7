"""Builds a prompt that any model server accepts from a conversation's items. Nothing here changes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from antiphon.conversation.items import Item, estimate_tokens
from antiphon.messages import Message, ToolCall

SHORTENED = " [The middle of this message was left out because it is too long.] "
PENDING = "[No result yet: the tool is still running. Do not call it again. Its result will follow.]"
PENDING_TOKENS = estimate_tokens(Message("tool", PENDING))


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    shortened: bool = False  # the last turn did not fit whole
    dropped: frozenset[str] = frozenset()  # the ids of old items that there was no room for

    @property
    def tokens(self) -> int:
        return sum(map(estimate_tokens, self.messages))

    @property
    def tool_rounds(self) -> int:
        """How many times running the model has just called tools."""
        rounds = 0
        for message in reversed(self.messages):
            if message.role != "tool" and not message.tool_calls:
                break
            rounds += bool(message.tool_calls)
        return rounds


def build_prompt(
    items: Sequence[Item],
    instructions: str,
    budget: int,
    reserved: int = 0,
    draft_for: str = "",
    fill: float = 1.0,
) -> Prompt:
    """The messages to send, taking up at most `fill` of `budget` tokens, less those `reserved` for tools.

    Old turns go half the budget at a time. Once history has trimmed them, most prompts extend the one
    before, and a prefix cache keeps working.
    """
    system = [Message("system", instructions)] if instructions else []
    # Instructions that fill the budget must not squeeze the user out; the model may well have room.
    room = max(budget - reserved - sum(map(estimate_tokens, system)), budget // 4)
    items = [*items, Item("", Message("user", draft_for))]
    kept = [item for item in items if item.is_for_prompts]
    dropped = _oldest(kept, room // 2) if _size(kept) > fill * room else frozenset()
    messages = messages_of(items, dropped)
    shortened = _fit(messages, room)
    return Prompt((*system, *messages), shortened, dropped)


def messages_of(items: Sequence[Item], without: frozenset[str] = frozenset()) -> list[Message]:
    """All the messages that a prompt could hold, in the order that it would."""
    kept = [item.message for item in items if item.is_for_prompts and item.id not in without]
    return _arrange(kept, (call for item in items for call in item.message.tool_calls))


def _size(items: list[Item]) -> int:
    answered = {item.message.answers for item in items}
    pending = sum(call.id not in answered for item in items for call in item.message.tool_calls)
    return sum(item.tokens for item in items) + pending * PENDING_TOKENS


def _oldest(items: list[Item], target: int) -> frozenset[str]:
    """The items to leave out for the rest to fit `target` tokens.

    The cut comes just before a user's message. System messages go only when they alone are too many.
    """
    system = [item for item in items if item.message.role == "system"]
    talk = [item for item in items if item.message.role != "system"]
    size, dropped = sum(item.tokens for item in system), []
    for item in system[:-1]:
        if size > target:
            dropped.append(item)
            size -= item.tokens
    size, cut = size + _size(talk), 0
    for at, item in enumerate(talk):
        if item.message.role == "user":
            cut = at
            if size <= target:
                break
        size -= item.tokens
    return frozenset(item.id for item in dropped + talk[:cut])


def _arrange(messages: Sequence[Message], known_calls: Iterable[ToolCall]) -> list[Message]:
    """Follows each call with its result, or with a note that it has none yet.

    A result that came after the talk had moved on takes its call along, so that the model reads it as news.
    One whose call is not among `known_calls` is left out.
    """
    results = {message.answers: message for message in messages if message.answers}
    calls = {call.id: call for call in known_calls}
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


def _fit(messages: list[Message], room: int) -> bool:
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
    """A user who went on after a pause made two items, but said one thing. So did an assistant."""
    if arranged and arranged[-1].role == message.role and message.role in ("user", "assistant"):
        message = Message(message.role, f"{arranged.pop().text} {message.text}")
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
