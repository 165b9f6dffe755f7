"""The conversation so far. Items are frozen, so these methods are the only way to change it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from antiphon.conversation.items import Item
from antiphon.conversation.prompt import messages_of
from antiphon.errors import RequestError
from antiphon.messages import Message

# These are kept for clients to refer to; a prompt holds far less.
MOST_ITEMS = 1000
MOST_TOKENS = 300_000
ROOT = "root"  # as the item before another, it puts that one first


class History:
    def __init__(self) -> None:
        self._items: dict[str, Item] = {}

    # Reading

    def snapshot(self) -> tuple[Item, ...]:
        """The items as they are now. Later changes do not reach it."""
        return tuple(self._items.values())

    def visible(self, item_id: str, param: str = "item_id") -> Item:
        """The item that a client names. The server's own tool calls are out of its sight and reach."""
        item = self._items.get(item_id)
        if item is None or item.hidden:
            raise RequestError("item_not_found", "The conversation has no item with that id.", param)
        return item

    def before(self, item_id: str) -> str | None:
        """The nearest earlier item that the client knows of."""
        earlier = None
        for item in self._items.values():
            if item.id == item_id:
                break
            earlier = earlier if item.hidden else item.id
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
    def as_heard(self) -> tuple[Message, ...]:
        """Every message with something in it, whether or not it still fits a prompt."""
        messages = (item.message for item in self._items.values())
        return tuple(one for one in messages if one.text or one.tool_calls or one.answers)

    def has_more_than(self, lines: int) -> bool:
        """Whether anything has been said besides that many lines of the program's."""
        return sum(item.message.role != "system" for item in self._items.values()) > lines

    @property
    def unanswered(self) -> str | None:
        """What the user said last, if the assistant has not been heard since."""
        said = messages_of(self.snapshot())
        return said[-1].text if said and said[-1].role == "user" else None

    # What happens in the call

    def add_user_speech(self, item_id: str, text: str = "") -> None:
        """A turn takes its place when it ends, which may be before its transcript is known."""
        self._add(Item(item_id, Message("user", text), spoken=True))

    def begin_reply(self, item_id: str, spoken: bool) -> None:
        self._add(Item(item_id, Message("assistant", ""), spoken, "in_progress", hidden=True))

    def announce(self, item_id: str) -> None:
        self._change(item_id, hidden=False)

    def end_reply(self, item_id: str, heard: str, is_complete: bool) -> None:
        self.set_text(item_id, heard)
        self._change(item_id, status="completed" if is_complete else "incomplete")

    def set_text(self, item_id: str, text: str) -> bool:
        """Returns whether that changed anything."""
        item = self._items.get(item_id)
        if item is None or item.message.text == text:
            return False
        self._change(item_id, message=replace(item.message, text=text))
        return True

    def add_tool_message(
        self, item_id: str, message: Message, hidden: bool, after: str | None = None
    ) -> None:
        self._add(Item(item_id, message, hidden=hidden), after)

    def trim(self, item_ids: Iterable[str]) -> None:
        """Leaves these out of all later prompts. Only a reply that has passed the gate, or idle time, may."""
        for item_id in item_ids:
            self._change(item_id, trimmed=True)

    # What a client asks for

    def insert(self, item_id: str, message: Message, after: str | None = None) -> None:
        if item_id == ROOT or item_id in self._items:
            raise RequestError("item_already_exists", "An item with that id already exists.", "item.id")
        if after not in (None, ROOT):
            self.visible(after, "previous_item_id")
        if any(self.call(call.id) for call in message.tool_calls):
            raise RequestError("item_already_exists", "A call with that id already exists.", "item.call_id")
        if message.answers:
            self._check_unanswered(message.answers)
        self._add(Item(item_id, message), after)

    def delete(self, item_id: str) -> None:
        del self._items[self.visible(item_id).id]

    def _check_unanswered(self, call_id: str) -> None:
        call = self.call(call_id)
        if call is None or call.hidden:
            raise RequestError("invalid_tool_call_id", "No function call has that id.", "item.call_id")
        if self.result(call_id):
            raise RequestError("item_already_exists", "That call already has its output.", "item.call_id")

    def _add(self, item: Item, after: str | None = None) -> None:
        """Adds at the end, unless `after` is ROOT or an item that is still here."""
        if after == ROOT or after in self._items:
            items = list(self._items.values())
            items.insert(0 if after == ROOT else list(self._items).index(after) + 1, item)
            self._items = {each.id: each for each in items}
        else:
            self._items[item.id] = item
        while (
            len(self._items) > MOST_ITEMS or sum(kept.tokens for kept in self._items.values()) > MOST_TOKENS
        ):
            del self._items[next(other for other in self._items if other != item.id)]

    def _change(self, item_id: str, **changes: Any) -> None:
        """Does nothing to an item that the client has deleted."""
        if item := self._items.get(item_id):
            self._items[item_id] = replace(item, **changes)
