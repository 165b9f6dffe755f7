"""What a client may do to the conversation. The server's own tools stay out of its sight and reach."""

from collections.abc import Callable

from antiphon import events
from antiphon.call.tool_runs import ToolRuns
from antiphon.conversation.history import ROOT, History, Item
from antiphon.errors import RequestError
from antiphon.messages import Message


class Items:
    def __init__(self, history: History, tools: ToolRuns, emit: Callable[[events.Event], None]) -> None:
        self._history = history
        self._tools = tools
        self._emit = emit

    def get(self, item_id: str, param: str = "item_id") -> Item:
        item = self._history.get(item_id)
        if item is None or item.hidden:
            raise RequestError("item_not_found", "The conversation has no item with that id.", param)
        return item

    def add(self, item_id: str, message: Message, after: str | None) -> None:
        if item_id == ROOT or self._history.get(item_id):
            raise RequestError("item_already_exists", "An item with that id already exists.", "item.id")
        if after not in (None, ROOT):
            self.get(after, "previous_item_id")
        if any(self._history.call(call.id) for call in message.tool_calls):
            raise RequestError("item_already_exists", "A call with that id already exists.", "item.call_id")
        if message.answers:
            self._check_unanswered(message.answers)
            self._tools.client_answered(message.answers, message.text)
        self._history.add(item_id, Item(message), after)
        self._emit(events.MessageAdded(item_id, self._history.before(item_id), message))

    def delete(self, item_id: str) -> None:
        self.get(item_id)
        self._history.remove(item_id)

    def _check_unanswered(self, call_id: str) -> None:
        call = self._history.call(call_id)
        if call is None or call.hidden:
            raise RequestError("invalid_tool_call_id", "No function call has that id.", "item.call_id")
        if self._history.result(call_id):
            raise RequestError("item_already_exists", "That call already has its output.", "item.call_id")
