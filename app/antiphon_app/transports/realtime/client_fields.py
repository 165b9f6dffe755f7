"""The tools and the audio settings that a client may ask for."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from antiphon.transport.codecs import Format
from antiphon_app.transports.realtime.client_items import LONGEST_TEXT, Fields, Id, Text

MOST_TOOLS = 128
DEEPEST_SCHEMA = 32

Schema = dict[str, Any]


def _shallow(schema: Schema) -> Schema:
    level: list[Any] = [schema]
    for _ in range(DEEPEST_SCHEMA):
        values = (value for nest in level for value in (nest.values() if isinstance(nest, dict) else nest))
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise ValueError(f"should be nested at most {DEEPEST_SCHEMA} deep")
    return schema


class ClientTool(Fields):
    type: Literal["function"] = "function"  # MCP servers are the operator's to name, never a caller's
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
    description: Text | None = None
    parameters: Annotated[Schema, AfterValidator(_shallow)] | None = None


def _no_audio(_: object) -> None:
    raise ValueError("should hold no audio")


def _small(tools: list[ClientTool]) -> list[ClientTool]:
    written = json.dumps(
        [vars(tool) for tool in tools], allow_nan=False, ensure_ascii=False, default=_no_audio
    )
    if len(written.encode()) > LONGEST_TEXT:
        raise ValueError(f"should come to at most {LONGEST_TEXT} bytes of JSON")
    if len({tool.name for tool in tools}) < len(tools):
        raise ValueError("should each have a name of their own")
    return tools


Tools = Annotated[list[ClientTool], Field(max_length=MOST_TOOLS), AfterValidator(_small)]


class AudioFormat(Fields):
    type: Format = "audio/pcm"
    rate: int | None = None
    channels: Literal[1] = 1


class TurnDetection(Fields):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    create_response: bool | None = None
    interrupt_response: bool | None = None
    silence_duration_ms: Annotated[int, Field(ge=0, le=60_000)] | None = None
    idle_timeout_ms: Annotated[int, Field(ge=1000, le=60_000)] | None = None
    eagerness: Literal["low", "medium", "high", "auto"] | None = None


class Transcription(Fields):
    language: Annotated[str, Field(max_length=32)] | None = None


class InputFields(Fields):
    format: AudioFormat | None = None
    turn_detection: TurnDetection | None = None
    transcription: Transcription | None = None


class OutputFields(Fields):
    format: AudioFormat | None = None
    voice: Annotated[Id | None, BeforeValidator(lambda v: v.get("id", v) if isinstance(v, dict) else v)] = (
        None
    )
    speed: Annotated[float, Field(ge=0.25, le=4)] | None = None


class Audio(Fields):
    input: InputFields | None = None
    output: OutputFields | None = None
