"""The conversation so far, and the part of it that fits a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from antiphon.conversation.prompt import PENDING, Prompt, arrange, estimate_tokens, fit
from antiphon.messages import Message

# These are kept for clients to refer to; a prompt holds far less.
MOST_ITEMS = 1000
MOST_TOKENS = 300_000
SMALLEST_BUDGET = 128
ROOT = "root"  # as the item before another, it puts that one first
PENDING_TOKENS = estimate_tokens(Message("tool", PENDING))


@dataclass
class Item:
    message: Message
    spoken: bool = False
    status: Literal["in_progress", "completed", "incomplete"] = "completed"
    hidden: bool = False  # the client has not been told of it
    trimmed: bool = False  # it is no longer in prompts
    tokens: int = field(init=False)

    def __post_init__(self) -> None:
        self.tokens = estimate_tokens(self.message)


class History:
    def __init__(self, budget: int) -> None:
        self.budget = budget  # tokens for a whole prompt
        self._items: dict[str, Item] = {}

    def get(self, item_id: str) -> Item | None:
        return self._items.get(item_id)

    def add(self, item_id: str, item: Item, after: str | None = None) -> None:
        """At the end, unless `after` is ROOT or an item that is still here."""
        if after == ROOT or after in self._items:
            entries = list(self._items.items())
            entries.insert(0 if after == ROOT else list(self._items).index(after) + 1, (item_id, item))
            self._items = dict(entries)
        else:
            self._items[item_id] = item
        while (
            len(self._items) > MOST_ITEMS or sum(kept.tokens for kept in self._items.values()) > MOST_TOKENS
        ):
            self.remove(next(other for other in self._items if other != item_id))

    def remove(self, item_id: str) -> None:
        del self._items[item_id]

    def rewrite(self, item_id: str, text: str) -> None:
        if item := self._items.get(item_id):
            item.message = replace(item.message, text=text)
            item.tokens = estimate_tokens(item.message)

    def before(self, item_id: str) -> str | None:
        """The nearest earlier item that the client knows of."""
        earlier = None
        for other, item in self._items.items():
            if other == item_id:
                break
            earlier = earlier if item.hidden else other
        return earlier

    def call(self, call_id: str) -> Item | None:
        made = (
            item for item in self._items.values() for call in item.message.tool_calls if call.id == call_id
        )
        return next(made, None)

    def result(self, call_id: str) -> Item | None:
        return next((item for item in self._items.values() if item.message.answers == call_id), None)

    @property
    def last_id(self) -> str | None:
        return next(reversed(self._items), None)

    @property
    def has_begun(self) -> bool:
        return any(item.message.role != "system" for item in self._items.values())

    @property
    def messages(self) -> list[Message]:
        """Those that a prompt can still hold."""
        calls = [call for item in self._items.values() if item.trimmed for call in item.message.tool_calls]
        return arrange([item.message for item in self._kept()], calls)

    @property
    def unanswered(self) -> str | None:
        """What the user said last, if the assistant has not been heard since."""
        said = self.messages
        return said[-1].text if said and said[-1].role == "user" else None

    def shrink_below(self, tokens: int) -> None:
        """The model has refused a prompt that was estimated at `tokens`."""
        self.budget = max(SMALLEST_BUDGET, min(self.budget, tokens) // 2)

    def prompt(self, instructions: str, draft_for: str = "", fill: float = 1.0, reserved: int = 0) -> Prompt:
        """The messages to send, taking up at most `fill` of the budget, less the `reserved` tokens.

        Old turns go half the budget at a time and stay gone, so that most prompts extend the one before
        and a prefix cache keeps working.
        """
        system = [Message("system", instructions)] if instructions else []
        # Instructions that fill the budget must not squeeze the user out; the model may well have room.
        room = max(self.budget - reserved - sum(map(estimate_tokens, system)), self.budget // 4)
        draft = [Item(Message("user", draft_for))] if draft_for else []
        if _size(kept := self._kept() + draft) > fill * room:
            _trim(kept, room // 2)
        messages = arrange(self.messages + [item.message for item in draft])
        shortened = fit(messages, room)
        return Prompt((*system, *messages), shortened)

    def _kept(self) -> list[Item]:
        return [
            item
            for item in self._items.values()
            if not item.trimmed and (item.message.text or item.message.tool_calls or item.message.answers)
        ]


def history_of(messages: Sequence[Message], budget: int) -> History:
    history = History(budget)
    for number, message in enumerate(messages):
        history.add(str(number), Item(message))
    return history


def _size(items: list[Item]) -> int:
    answered = {item.message.answers for item in items}
    pending = sum(call.id not in answered for item in items for call in item.message.tool_calls)
    return sum(item.tokens for item in items) + pending * PENDING_TOKENS


def _trim(items: list[Item], target: int) -> None:
    """Cuts only before a user's message. System messages go only when they alone are too many."""
    system = [item for item in items if item.message.role == "system"]
    talk = [item for item in items if item.message.role != "system"]
    size = sum(item.tokens for item in system)
    for item in system[:-1]:
        if size > target:
            item.trimmed, size = True, size - item.tokens
    size, cut = size + _size(talk), 0
    for at, item in enumerate(talk):
        if item.message.role == "user":
            cut = at
            if size <= target:
                break
        size -= item.tokens
    for item in talk[:cut]:
        item.trimmed = True
