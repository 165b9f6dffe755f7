"""What a client may ask of the voice, on either route."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator

from antiphon.errors import RequestError
from antiphon.speak.text.presets import MOST_CHUNK_WORDS, PRESETS

T = TypeVar("T")


class Order(BaseModel):
    """How to say a text."""

    voice: str | None = None
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    preset: str = "assistant"
    chunk_words: Annotated[int, Field(ge=1, le=MOST_CHUNK_WORDS)] | None = None

    @field_validator("voice", mode="before")
    @classmethod
    def _by_id(cls, voice: object) -> object:
        """OpenAI's clients give a custom voice as an object."""
        return voice.get("id", voice) if isinstance(voice, dict) else voice

    @field_validator("preset")
    @classmethod
    def _is_known(cls, preset: str) -> str:
        if preset not in PRESETS:
            raise ValueError(f"should be one of {', '.join(PRESETS)}")
        return preset


def parse(shape: TypeAdapter[T], data: str | bytes) -> T:
    try:
        return shape.validate_json(data)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        problem = first["msg"].removeprefix("Value error, ")[:200]
        if not first["loc"]:
            raise RequestError("invalid_request", f"{problem}.") from None
        field = str(first["loc"][-1])[:64]
        raise RequestError("invalid_value", f"{field}: {problem}.", field) from None
