"""A session's events as the protocol spells them."""

from collections.abc import Iterator
from dataclasses import replace

from antiphon import events
from antiphon.dialog.machines import Outcome
from antiphon.ids import new_id
from antiphon.messages import Message
from antiphon.transport.codecs import AudioWriter
from antiphon_app.transports.realtime.client_events import Json
from antiphon_app.transports.realtime.response_events import ResponseEncoder
from antiphon_app.transports.realtime.server_items import item_event, item_json

TRANSCRIPTION = "conversation.item.input_audio_transcription"
_FAULT_NOTES = ("error", "fallback", "retried")


def error_event(kind: str, code: str, message: str, **details: str | None) -> Json:
    return {"type": "error", "error": {"type": kind, "code": code, "message": message, **details}}


def _extension_event(event: events.Event) -> Json | None:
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
        case events.TurnTraced():
            return {"type": "antiphon.trace", "trace": event.record}
    return None


def _without_faults(event: events.Event, plain: str) -> events.Event:
    match event:
        case events.TurnFailed():
            return events.TurnFailed(plain)
        case events.ReplyEnded() if event.error:
            return replace(event, error=plain)
        case events.TurnTraced(record=record):
            spans = [
                span | {"notes": {k: plain if k in _FAULT_NOTES else v for k, v in span["notes"].items()}}
                for span in record["spans"]
            ]
            return events.TurnTraced(record | {"error": record["error"] and plain, "spans": spans})
    return event


class EventEncoder:
    """Remembers only what the protocol repeats: the responses in progress."""

    def __init__(self) -> None:
        self.audio = AudioWriter("audio/pcm")
        self.has_extensions = False  # the client has said `antiphon.hello`
        self._plain_fault: str | None = None
        self._conversation_id = new_id("conv")
        self._responses: dict[str, ResponseEncoder] = {}

    def hide_faults(self, call_id: str) -> None:
        """An engine's error may name its address or quote the prompt, which a stranger must not see."""
        self._plain_fault = (
            f"The assistant could not answer. The server's log has the cause, under {call_id}."
        )

    def fault(self, detail: str) -> str:
        return self._plain_fault or detail

    def encode(self, event: events.Event) -> Iterator[Json]:
        if self._plain_fault:
            event = _without_faults(event, self._plain_fault)
        if self.has_extensions and (extension := _extension_event(event)):
            yield extension
        match event:
            case events.ReplyAudio():
                yield from self._with(event.item_id).audio(event.item_id, self.audio.write(event.samples))
            case events.ReplyText():
                yield self._with(event.item_id).text(event)
            case events.SpeechStarted():
                yield {"type": "input_audio_buffer.speech_started", **vars(event)}
            case events.SpeechStopped():
                yield {"type": "input_audio_buffer.speech_stopped", **vars(event)}
            case events.SilenceTimedOut():
                yield {"type": "input_audio_buffer.timeout_triggered", **vars(event)}
            case events.TurnCommitted(item_id=item_id, after=after):
                yield {"type": "input_audio_buffer.committed", "item_id": item_id, "previous_item_id": after}
                unheard = {"content": [{"type": "input_audio", "transcript": None}]}
                yield from _whole_item(item_json(item_id, Message("user", "")) | unheard, after)
            case events.MessageAdded():
                yield from _whole_item(item_json(event.item_id, event.message), event.after)
            case events.FinalTranscript():
                yield from _transcription(event)
            case events.ReplyStarted():
                response = self._responses[event.reply_id] = ResponseEncoder(event, self._conversation_id)
                yield response.created()
            case events.ItemStarted():
                yield from self._responses[event.reply_id].item_started(event)
            case events.ItemEnded():
                yield from self._item_ended(event)
            case events.ToolRequested():
                yield from self._responses[event.reply_id].tool_requested(event)
            case events.ReplyEnded():
                yield self._responses.pop(event.reply_id).done(event)
            case events.TurnFailed() if self.has_extensions:  # a stock client may stop at any error
                yield error_event("server_error", "engine_failed", event.reason)

    def _with(self, item_id: str) -> ResponseEncoder:
        return next(response for response in self._responses.values() if item_id in response)

    def _item_ended(self, event: events.ItemEnded) -> Iterator[Json]:
        response = self._with(event.item_id)
        if response.is_spoken:
            tail, self.audio = self.audio.finish(), AudioWriter(self.audio.format)
            if event.outcome is Outcome.COMPLETED:
                yield from response.audio(event.item_id, tail)
        yield from response.item_ended(event)


def _whole_item(item: Json, after: str | None) -> Iterator[Json]:
    yield item_event("added", item, after)
    yield item_event("done", item, after)


def _transcription(event: events.FinalTranscript) -> Iterator[Json]:
    """A delta cannot be taken back, and a partial transcript can, so the one delta is the final text."""
    of_item = {"item_id": event.item_id, "content_index": 0}
    if event.text is None:
        error = {"type": "transcription_error", "message": "The audio could not be transcribed."}
        yield {"type": f"{TRANSCRIPTION}.failed", **of_item, "error": error}
        return
    if event.text:
        yield {"type": f"{TRANSCRIPTION}.delta", **of_item, "delta": event.text}
    usage = {"type": "duration", "seconds": round(event.seconds, 3)}
    yield {"type": f"{TRANSCRIPTION}.completed", **of_item, "transcript": event.text, "usage": usage}
