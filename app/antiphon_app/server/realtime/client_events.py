"""The events that a client may send. Fields that are not listed are hints, and are ignored."""

import base64
import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from antiphon.errors import RequestError

LONGEST_TEXT = 100_000

Json = dict[str, Any]
Id = Annotated[str, Field(min_length=1, max_length=512)]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]


def _decode_audio(value: object) -> bytes:
    if not isinstance(value, str):
        raise ValueError("should be a base64 string")
    return base64.b64decode(value, validate=True)


class AudioFormat(BaseModel):
    type: Literal["audio/pcm"] = "audio/pcm"
    rate: Literal[24000] = 24000
    channels: Literal[1] = 1


class TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    create_response: bool | None = None
    interrupt_response: Literal[True] | None = None
    silence_duration_ms: Annotated[int, Field(ge=0, le=60_000)] | None = None
    eagerness: Literal["low", "medium", "high", "auto"] | None = None


class AudioInput(BaseModel):
    format: AudioFormat | None = None
    turn_detection: TurnDetection | None = None


class AudioOutput(BaseModel):
    format: AudioFormat | None = None


class Audio(BaseModel):
    input: AudioInput | None = None
    output: AudioOutput | None = None


class ResponseFields(BaseModel):
    """What a session and a single response both can ask for."""

    output_modalities: list[Literal["audio"]] | None = None
    tools: Annotated[list[Any], Field(max_length=0)] | None = None
    audio: Audio | None = None


class SessionFields(ResponseFields):
    type: Literal["realtime"] = "realtime"
    instructions: Text | None = None


class SessionUpdate(BaseModel):
    session: SessionFields


class AudioAppend(BaseModel):
    audio: Annotated[bytes, BeforeValidator(_decode_audio)]


class AudioCommit(BaseModel):
    pass


class AudioClear(BaseModel):
    pass


class TextPart(BaseModel):
    type: Literal["input_text", "output_text", "text"]
    text: Text


class MessageItem(BaseModel):
    type: Literal["message"] = "message"
    id: Id | None = None
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[TextPart], Field(min_length=1, max_length=16)]


class ItemCreate(BaseModel):
    item: MessageItem
    previous_item_id: Id | None = None


class ItemTruncate(BaseModel):
    item_id: Id
    content_index: Literal[0]
    audio_end_ms: Annotated[int, Field(ge=0)]


class OneResponse(ResponseFields):
    instructions: Text | None = None
    conversation: Literal["auto"] | None = None
    input: None = None


class ResponseCreate(BaseModel):
    response: OneResponse | None = None


class ResponseCancel(BaseModel):
    response_id: Id | None = None


class Hello(BaseModel):
    """Opts in to the `antiphon.*` events."""


class Playback(BaseModel):
    item_id: Id
    played_ms: Annotated[float, Field(ge=0, le=1e9)]
    underruns: Annotated[int, Field(ge=0, le=10**9)] = 0


EVENTS: dict[str, type[BaseModel]] = {
    "session.update": SessionUpdate,
    "input_audio_buffer.append": AudioAppend,
    "input_audio_buffer.commit": AudioCommit,
    "input_audio_buffer.clear": AudioClear,
    "conversation.item.create": ItemCreate,
    "conversation.item.truncate": ItemTruncate,
    "response.create": ResponseCreate,
    "response.cancel": ResponseCancel,
    "antiphon.hello": Hello,
    "antiphon.playback": Playback,
}


def read_json(message: str | bytes) -> Json:
    try:
        data = json.loads(message)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise RequestError("invalid_json", "Each message should be one JSON object.")
    return data


def read_event(data: Json) -> BaseModel:
    kind = data.get("type")
    if not isinstance(kind, str) or kind not in EVENTS:
        raise RequestError(
            "invalid_event", f"The event's type should be one of: {', '.join(EVENTS)}.", "type"
        )
    try:
        return EVENTS[kind].model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        param = ".".join(map(str, problem["loc"]))
        code = "missing_required_parameter" if problem["type"] == "missing" else "invalid_value"
        raise RequestError(code, f"{param}: {problem['msg'].removeprefix('Value error, ')}.", param) from None
