"""The conversation so far, and the part of it that fits a prompt."""

from dataclasses import dataclass, replace

from antiphon.messages import Message

MOST_ITEMS = 1000  # kept for clients to refer to; a prompt holds far fewer
SMALLEST_BUDGET = 128
MESSAGE_TOKENS = 6  # a chat template's wrapping of one message
SHORTENED = " [The middle of this message was left out because it is too long.] "


def estimate_tokens(message: Message) -> int:
    """Errs high, since the model's tokeniser may be on another machine."""
    text = message.text + "".join(call.name + call.arguments for call in message.tool_calls)
    digits = sum(map(str.isdigit, text))  # most tokenisers spend a token on each
    return MESSAGE_TOKENS + digits + (len(text.encode(errors="replace")) - digits + 2) // 3


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    shortened: bool = False  # the last user turn did not fit whole


class History:
    def __init__(self, budget: int) -> None:
        self.budget = budget  # tokens for a whole prompt
        self._items: dict[str, Message] = {}
        self._trimmed: set[str] = set()

    def __contains__(self, item_id: str) -> bool:
        return item_id in self._items

    def add(self, item_id: str, message: Message) -> None:
        self._items[item_id] = message
        if len(self._items) > MOST_ITEMS:
            oldest = next(iter(self._items))
            del self._items[oldest]
            self._trimmed.discard(oldest)

    def rewrite(self, item_id: str, text: str) -> None:
        if item_id in self._items:
            self._items[item_id] = replace(self._items[item_id], text=text)

    @property
    def last_id(self) -> str | None:
        return next(reversed(self._items), None)

    @property
    def unanswered(self) -> str | None:
        """What the user said last, if the assistant has not been heard since."""
        said = self._messages()
        return said[-1].text if said and said[-1].role == "user" else None

    def shrink_below(self, tokens: int) -> None:
        """The model has refused a prompt that was estimated at `tokens`."""
        self.budget = max(SMALLEST_BUDGET, min(self.budget, tokens) // 2)

    def prompt(self, instructions: str, draft_for: str = "", fill: float = 1.0) -> Prompt:
        """The messages to send, taking up at most `fill` of the budget.

        Old turns go half the budget at a time and stay gone, so that most prompts extend the one before
        and a prefix cache keeps working.
        """
        system = [Message("system", instructions)] if instructions else []
        # Instructions that fill the budget must not squeeze the user out; the model may well have room.
        room = max(self.budget - sum(map(estimate_tokens, system)), self.budget // 4)
        if _size(self._messages(draft_for)) > fill * room:
            while _size(self._messages(draft_for)) > room // 2 and self._trim_oldest_turn(draft_for):
                pass
        messages = self._messages(draft_for)
        excess = _size(messages) - room
        if excess > 0:
            longest = max(range(len(messages)), key=lambda at: len(messages[at].text), default=None)
            if longest is not None:
                messages[longest] = _shorten(messages[longest], excess)
        return Prompt((*system, *messages), shortened=excess > 0)

    def _kept(self) -> list[tuple[str, Message]]:
        return [
            (item_id, message)
            for item_id, message in self._items.items()
            if item_id not in self._trimmed and (message.text or message.tool_calls or message.answers)
        ]

    def _messages(self, draft_for: str = "") -> list[Message]:
        """A user who went on after a pause made two items, but said one thing."""
        merged: list[Message] = []
        draft = [Message("user", draft_for)] if draft_for else []
        for message in [message for _, message in self._kept()] + draft:
            if merged and merged[-1].role == message.role == "user":
                merged[-1] = Message("user", f"{merged[-1].text} {message.text}")
            else:
                merged.append(message)
        return merged

    def _trim_oldest_turn(self, draft_for: str) -> bool:
        """Cuts only before a user's message, so a tool call never loses its result."""
        kept = [(item_id, message) for item_id, message in self._kept() if message.role != "system"]
        roles = [message.role for _, message in kept] + ["user"] * bool(draft_for)
        if "user" not in roles[1:]:
            return False
        self._trimmed.update(item_id for item_id, _ in kept[: roles.index("user", 1)])
        return True


def _size(messages: list[Message]) -> int:
    return sum(map(estimate_tokens, messages))


def _shorten(message: Message, excess: int) -> Message:
    """Keeps both ends, which is where people put their question."""
    allowed, keep = estimate_tokens(message) - excess, len(message.text) // 2
    while True:
        keep = keep * 9 // 10
        shorter = replace(
            message, text=message.text[:keep] + SHORTENED + message.text[len(message.text) - keep :]
        )
        if not keep or estimate_tokens(shorter) <= allowed:
            return shorter
