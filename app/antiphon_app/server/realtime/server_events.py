"""A session's events as the protocol spells them."""

import base64
from collections.abc import Iterator

from antiphon import events
from antiphon.audio.pcm import to_pcm16
from antiphon.dialog.machines import Outcome
from antiphon_app.server.realtime.client_events import Json

TRANSCRIPTION = "conversation.item.input_audio_transcription"

_CLIENT_CANCELLED = {"type": "cancelled", "reason": "client_cancelled"}
_ENDINGS: dict[Outcome, Json] = {
    Outcome.INTERRUPTED: {"type": "cancelled", "reason": "turn_detected"},
    Outcome.CANCELLED: _CLIENT_CANCELLED,
    Outcome.HUNG_UP: _CLIENT_CANCELLED,
    Outcome.FAILED: {"type": "failed", "error": {"type": "server_error", "code": "engine_failed"}},
}


def response_id(item_id: str) -> str:
    return item_id.replace("item_", "resp_")


def error_event(kind: str, code: str, message: str, **details: str | None) -> Json:
    return {"type": "error", "error": {"type": kind, "code": code, "message": message, **details}}


def message_item(item_id: str, role: str, content: list[Json], status: str = "completed") -> Json:
    return {
        "id": item_id,
        "object": "realtime.item",
        "type": "message",
        "role": role,
        "status": status,
        "content": content,
    }


def extension_event(event: events.Event) -> Json | None:
    """What only a client that has said `antiphon.hello` is told."""
    match event:
        case events.PartialTranscript():
            return {"type": "antiphon.partial", **vars(event)}
        case events.ReplyHeard():
            return {"type": "antiphon.heard", **vars(event)}
        case events.ReplyPaused():
            return {"type": "antiphon.pause", **vars(event)}
        case events.ReplyResumed():
            return {"type": "antiphon.resume", **vars(event)}
        case events.ReplyEnded(outcome=Outcome.INTERRUPTED | Outcome.CANCELLED):
            return {"type": "antiphon.flush", "item_id": event.item_id}
        case events.TurnTraced():
            return {"type": "antiphon.trace", "trace": event.record}
    return None


class Encoder:
    """Remembers only what the protocol repeats: the order of the items."""

    def __init__(self) -> None:
        self._last_item: str | None = None

    def encode(self, event: events.Event) -> Iterator[Json]:
        match event:
            case events.ReplyAudio():
                audio = base64.b64encode(to_pcm16(event.samples)).decode()
                yield {"type": "response.output_audio.delta", **_part_of(event.item_id), "delta": audio}
            case events.ReplyText():
                kind = "response.output_audio_transcript.delta"
                yield {"type": kind, **_part_of(event.item_id), "delta": event.text}
            case events.SpeechStarted():
                yield {"type": "input_audio_buffer.speech_started", **vars(event)}
            case events.SpeechStopped():
                yield {"type": "input_audio_buffer.speech_stopped", **vars(event)}
            case events.TurnCommitted():
                yield {
                    "type": "input_audio_buffer.committed",
                    **vars(event),
                    "previous_item_id": self._last_item,
                }
                yield from self._whole_item(message_item(event.item_id, "user", [{"type": "input_audio"}]))
            case events.MessageAdded(message=message):
                kind = "output_text" if message.role == "assistant" else "input_text"
                content = [{"type": kind, "text": message.text}]
                yield from self._whole_item(message_item(event.item_id, message.role, content))
            case events.FinalTranscript():
                yield _transcription(event)
            case events.ReplyStarted():
                yield from self._reply_started(event.item_id)
            case events.ReplyEnded():
                yield from _reply_ended(event)
            case events.TurnFailed():
                yield error_event("server_error", "engine_failed", event.reason)

    def _item_added(self, item: Json) -> Json:
        previous, self._last_item = self._last_item, item["id"]
        return {"type": "conversation.item.added", "previous_item_id": previous, "item": item}

    def _whole_item(self, item: Json) -> Iterator[Json]:
        added = self._item_added(item)
        yield added
        yield added | {"type": "conversation.item.done"}

    def _reply_started(self, item_id: str) -> Iterator[Json]:
        item = message_item(item_id, "assistant", [], "in_progress")
        yield {"type": "response.created", "response": _response(item_id, "in_progress", None, [])}
        yield {"type": "response.output_item.added", **_output_of(item_id), "item": item}
        yield self._item_added(item)
        part = {"type": "audio", "transcript": ""}
        yield {"type": "response.content_part.added", **_part_of(item_id), "part": part}


def _transcription(event: events.FinalTranscript) -> Json:
    of_item = {"item_id": event.item_id, "content_index": 0}
    if event.text is None:
        error = {"type": "transcription_error", "message": "The audio could not be transcribed."}
        return {"type": f"{TRANSCRIPTION}.failed", **of_item, "error": error}
    usage = {"type": "duration", "seconds": round(event.seconds, 3)}
    return {"type": f"{TRANSCRIPTION}.completed", **of_item, "transcript": event.text, "usage": usage}


def _reply_ended(event: events.ReplyEnded) -> Iterator[Json]:
    item_id, said, details = event.item_id, {"transcript": event.heard}, _ENDINGS.get(event.outcome)
    content = [{"type": "output_audio", **said}]
    item = message_item(item_id, "assistant", content, "incomplete" if details else "completed")
    yield {"type": "response.output_audio.done", **_part_of(item_id)}
    yield {"type": "response.output_audio_transcript.done", **_part_of(item_id), **said}
    yield {"type": "response.content_part.done", **_part_of(item_id), "part": {"type": "audio", **said}}
    yield {"type": "response.output_item.done", **_output_of(item_id), "item": item}
    yield {"type": "conversation.item.done", "item": item}
    status = details["type"] if details else "completed"
    yield {"type": "response.done", "response": _response(item_id, status, details, [item])}


def _response(item_id: str, status: str, details: Json | None, output: list[Json]) -> Json:
    return {
        "id": response_id(item_id),
        "object": "realtime.response",
        "status": status,
        "status_details": details,
        "output": output,
        "output_modalities": ["audio"],
    }


def _output_of(item_id: str) -> Json:
    return {"response_id": response_id(item_id), "output_index": 0}


def _part_of(item_id: str) -> Json:
    return {**_output_of(item_id), "item_id": item_id, "content_index": 0}
