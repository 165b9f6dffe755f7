"""The events that a client may send, and the limits on them."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from antiphon.errors import RequestError
from antiphon.settings.turn import PauseSettings
from antiphon_app.transports.realtime.client_fields import Audio, Tools
from antiphon_app.transports.realtime.client_items import Base64, ClientItem, Fields, Id, Text

MOST_INPUT_ITEMS = 100
MOST_METADATA = 16

Json = dict[str, Any]
F = TypeVar("F", bound=Fields)


def _refused(reason: str) -> AfterValidator:
    def refuse(value: object) -> None:
        if value is not None:
            raise ValueError(reason)

    return AfterValidator(refuse)


Beta = Annotated[object, _refused("belongs to the beta protocol, and this server speaks the GA one")]


class ResponseFields(Fields):
    """What a session and a single response both can ask for."""

    instructions: Text | None = None
    output_modalities: Annotated[list[Literal["audio", "text"]], Field(min_length=1, max_length=2)] | None = (
        None
    )
    audio: Audio | None = None
    tools: Tools | None = None
    tool_choice: Literal["auto", "none"] | None = None  # not every model can be made to call a tool
    parallel_tool_calls: bool | None = None
    max_output_tokens: Annotated[
        Annotated[int, Field(ge=1, le=10**6)] | None, BeforeValidator(lambda v: None if v == "inf" else v)
    ] = None
    prompt: Annotated[object, _refused("there are no stored prompts here; send instructions")] = None
    modalities: Beta = None


def _can_truncate(value: object) -> None:
    if value == "disabled":
        raise ValueError("cannot be disabled; old turns are dropped when the model's context is full")


class Extensions(Fields):
    pauses: PauseSettings | None = None  # from an earlier call of this caller's


class SessionFields(ResponseFields):
    type: Literal["realtime"] = "realtime"
    antiphon: Extensions | None = None
    truncation: Annotated[object, AfterValidator(_can_truncate)] = None
    input_audio_format: Beta = None
    output_audio_format: Beta = None
    turn_detection: Beta = None


class SessionUpdate(Fields):
    session: SessionFields


class AudioAppend(Fields):
    audio: Base64


class AudioCommit(Fields):
    pass


class AudioClear(Fields):
    pass


class OutputClear(Fields):
    pass


class ItemCreate(Fields):
    item: ClientItem
    previous_item_id: Id | None = None


class ItemDelete(Fields):
    item_id: Id


class ItemRetrieve(Fields):
    item_id: Id


class ItemTruncate(Fields):
    item_id: Id
    content_index: Literal[0]
    audio_end_ms: Annotated[int, Field(ge=0, le=10**9, strict=False)]  # some clients write 1500.0


def _few(metadata: object) -> object:
    """Before the values are looked at, since each wrong one would cost an error of its own."""
    if isinstance(metadata, dict) and len(metadata) > MOST_METADATA:
        raise ValueError(f"should have at most {MOST_METADATA} keys")
    return metadata


Metadata = dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]]


class OneResponse(ResponseFields):
    conversation: Literal["auto", "none"] | None = None
    input: Annotated[list[ClientItem], Field(max_length=MOST_INPUT_ITEMS)] | None = None
    metadata: Annotated[Metadata, BeforeValidator(_few)] | None = None


class ResponseCreate(Fields):
    response: OneResponse | None = None


class ResponseCancel(Fields):
    response_id: Id | None = None


class Ping(Fields):
    """For a page, which cannot send a WebSocket's own."""


class Hello(Fields):
    """Opts in to the `antiphon.*` events."""


class Playback(Fields):
    item_id: Id
    played_ms: Annotated[float, Field(ge=0, le=1e9)]
    underruns: Annotated[int, Field(ge=0, le=10**9)] = 0


EVENTS: dict[str, type[Fields]] = {
    "session.update": SessionUpdate,
    "input_audio_buffer.append": AudioAppend,
    "input_audio_buffer.commit": AudioCommit,
    "input_audio_buffer.clear": AudioClear,
    "output_audio_buffer.clear": OutputClear,
    "conversation.item.create": ItemCreate,
    "conversation.item.delete": ItemDelete,
    "conversation.item.retrieve": ItemRetrieve,
    "conversation.item.truncate": ItemTruncate,
    "response.create": ResponseCreate,
    "response.cancel": ResponseCancel,
    "antiphon.hello": Hello,
    "antiphon.ping": Ping,
    "antiphon.playback": Playback,
}


def read_event(data: Json) -> Fields:
    kind = data.get("type")
    if not isinstance(kind, str) or kind not in EVENTS:
        raise RequestError(
            "invalid_event", f"The event's type should be one of: {', '.join(EVENTS)}.", "type"
        )
    return read_fields(EVENTS[kind], data)


def read_fields(model: type[F], data: Json) -> F:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_context=False, include_input=False)[0]
        param = ".".join(str(step)[:64] for step in problem["loc"])
        code = "missing_required_parameter" if problem["type"] == "missing" else "invalid_value"
        reason = "should be an object" if problem["type"] == "model_type" else problem["msg"]
        raise RequestError(code, f"{param}: {reason.removeprefix('Value error, ')}.", param) from None
