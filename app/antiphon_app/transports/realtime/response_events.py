"""One reply as the protocol's response: its items, their parts, and how it ended."""

import base64
from collections.abc import Iterator

from antiphon import events
from antiphon.dialog.machines import Outcome
from antiphon.messages import Message
from antiphon_app.transports.realtime.client_events import Json
from antiphon_app.transports.realtime.server_items import item_event, item_json

_CLIENT_CANCELLED = {"type": "cancelled", "reason": "client_cancelled"}
_RAN_OUT = {"type": "incomplete", "reason": "max_output_tokens"}
_ENDINGS: dict[Outcome, Json] = {
    Outcome.INTERRUPTED: {"type": "cancelled", "reason": "turn_detected"},
    Outcome.CANCELLED: _CLIENT_CANCELLED,
    Outcome.HUNG_UP: _CLIENT_CANCELLED,
    Outcome.FAILED: {"type": "failed", "error": {"type": "server_error", "code": "engine_failed"}},
}


class ResponseEncoder:
    def __init__(self, started: events.ReplyStarted, conversation_id: str) -> None:
        self.is_spoken = started.spoken
        self._reply = started
        self._conversation_id = conversation_id if started.in_history else None
        self._items: dict[str, Json] = {}
        self._after: dict[str, str | None] = {}
        self._kind, self._words = ("audio", "transcript") if started.spoken else ("text", "text")
        self._text_event = "response.output_audio_transcript" if started.spoken else "response.output_text"

    def __contains__(self, item_id: str) -> bool:
        return item_id in self._items

    def created(self) -> Json:
        return {"type": "response.created", "response": self._describe("in_progress", None, None)}

    def item_started(self, event: events.ItemStarted) -> Iterator[Json]:
        item = item_json(event.item_id, Message("assistant", ""), status="in_progress")
        item["content"] = []
        self._after[event.item_id] = event.after
        yield from self._item("added", item)
        part = {"type": self._kind, self._words: ""}
        yield {"type": "response.content_part.added", **self._part_of(event.item_id), "part": part}

    def audio(self, item_id: str, data: bytes) -> Iterator[Json]:
        if data:
            delta = base64.b64encode(data).decode()
            yield {"type": "response.output_audio.delta", **self._part_of(item_id), "delta": delta}

    def text(self, event: events.ReplyText) -> Json:
        return {"type": f"{self._text_event}.delta", **self._part_of(event.item_id), "delta": event.text}

    def item_ended(self, event: events.ItemEnded) -> Iterator[Json]:
        place, said = self._part_of(event.item_id), {self._words: event.heard}
        if self.is_spoken:
            yield {"type": "response.output_audio.done", **place}
        yield {"type": f"{self._text_event}.done", **place, **said}
        yield {"type": "response.content_part.done", **place, "part": {"type": self._kind, **said}}
        status = "incomplete" if event.outcome in _ENDINGS else "completed"
        message = Message("assistant", event.heard)
        yield from self._item("done", item_json(event.item_id, message, self.is_spoken, status))

    def tool_requested(self, event: events.ToolRequested) -> Iterator[Json]:
        call, item = event.call, item_json(event.item_id, Message("assistant", "", (event.call,)))
        self._after[event.item_id] = event.after
        yield from self._item("added", item | {"status": "in_progress", "arguments": ""})
        place = {**self._output_of(event.item_id), "item_id": event.item_id, "call_id": call.id}
        yield {"type": "response.function_call_arguments.delta", **place, "delta": call.arguments}
        whole = {"name": call.name, "arguments": call.arguments}
        yield {"type": "response.function_call_arguments.done", **place, **whole}
        yield from self._item("done", item)

    def done(self, event: events.ReplyEnded) -> Json:
        details = _ENDINGS.get(event.outcome, _RAN_OUT if event.ran_out else None)
        if details and "error" in details:
            message = event.error or "The audio could not be transcribed."
            details = details | {"error": details["error"] | {"message": message}}
        status = details["type"] if details else "completed"
        return {"type": "response.done", "response": self._describe(status, details, _usage(event.usage))}

    def _item(self, stage: str, item: Json) -> Iterator[Json]:
        self._items[item["id"]] = item
        yield {"type": f"response.output_item.{stage}", **self._output_of(item["id"]), "item": item}
        if self._reply.in_history:
            yield item_event(stage, item, self._after[item["id"]])

    def _describe(self, status: str, details: Json | None, usage: Json | None) -> Json:
        return {
            "id": self._reply.reply_id,
            "object": "realtime.response",
            "status": status,
            "status_details": details,
            "conversation_id": self._conversation_id,
            "output": list(self._items.values()),
            "output_modalities": [self._kind],
            "metadata": self._reply.metadata,
            "usage": usage,
        }

    def _output_of(self, item_id: str) -> Json:
        return {"response_id": self._reply.reply_id, "output_index": list(self._items).index(item_id)}

    def _part_of(self, item_id: str) -> Json:
        return {**self._output_of(item_id), "item_id": item_id, "content_index": 0}


def _usage(usage: events.Usage) -> Json:
    """The language model reads and writes only text."""
    return {
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "input_token_details": {
            "text_tokens": usage.input_tokens,
            "audio_tokens": 0,
            "cached_tokens": usage.cached_tokens,
            "cached_tokens_details": {"text_tokens": usage.cached_tokens, "audio_tokens": 0},
        },
        "output_token_details": {"text_tokens": usage.output_tokens, "audio_tokens": 0},
    }
