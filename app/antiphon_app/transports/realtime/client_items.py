"""The items that a client may send, and the messages that they stand for."""

import base64
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from antiphon.errors import RequestError
from antiphon.ids import new_id
from antiphon.messages import Message, ToolCall

LONGEST_TEXT = 100_000
MOST_PARTS = 16

T = TypeVar("T")


def _decode_audio(value: object) -> bytes:
    if isinstance(value, bytes):  # it was long, and so has been decoded already
        return value
    if not isinstance(value, str):
        raise ValueError("should be a base64 string")
    return base64.b64decode(value, validate=True)


Id = Annotated[str, Field(min_length=1, max_length=512)]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Base64 = Annotated[bytes, BeforeValidator(_decode_audio)]


class Fields(BaseModel):
    """Fields that a model does not list are hints, and are ignored."""

    model_config = ConfigDict(strict=True)


class ContentPart(Fields):
    type: Literal["input_text", "output_text", "text", "input_audio", "output_audio"]
    text: Text | None = None
    transcript: Text | None = None
    audio: Base64 | None = None

    def words(self, under: str) -> str:
        if self.type.endswith("audio"):
            return required(self.transcript, f"{under}.transcript")
        return required(self.text, f"{under}.text")


class ClientItem(Fields):
    """One model for every kind, so that an error can name a field as the client wrote it."""

    type: Literal["message", "function_call", "function_call_output", "item_reference"] = "message"
    id: Id | None = None
    role: Literal["user", "assistant", "system"] | None = None
    content: Annotated[list[ContentPart], Field(min_length=1, max_length=MOST_PARTS)] | None = None
    call_id: Id | None = None
    name: Id | None = None
    arguments: Text | None = None
    output: Text | None = None

    def as_message(self, under: str) -> Message:
        if self.type == "function_call":
            name, arguments = (
                required(self.name, f"{under}.name"),
                required(self.arguments, f"{under}.arguments"),
            )
            return Message("assistant", "", (ToolCall(self.call_id or new_id("call"), name, arguments),))
        if self.type == "function_call_output":
            output = required(self.output, f"{under}.output")
            return Message("tool", output, answers=required(self.call_id, f"{under}.call_id"))
        if self.type == "item_reference":
            raise RequestError("invalid_value", "A reference belongs in a response's input.", f"{under}.type")
        parts = required(self.content, f"{under}.content")
        text = "\n".join(part.words(f"{under}.content.{at}") for at, part in enumerate(parts))
        if len(text) > LONGEST_TEXT:
            raise RequestError(
                "invalid_value", f"An item holds {LONGEST_TEXT} characters.", f"{under}.content"
            )
        return Message(required(self.role, f"{under}.role"), text)


def required(value: T | None, param: str) -> T:
    if value is None:
        raise RequestError("missing_required_parameter", f"{param}: Field required.", param)
    return value
