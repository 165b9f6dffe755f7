"""Checks and admits requests for speech, on either route."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator

from antiphon.engines.protocols import DeclaredTts
from antiphon.engines.runtime.job import Urgency
from antiphon.errors import RequestError
from antiphon.settings import Settings
from antiphon.speak.synthesis.pace import Pace
from antiphon.speak.text.presets import MOST_CHUNK_WORDS, PRESETS, chunks_of_about
from antiphon.speak.text_stream import TextStream
from antiphon.speak.tts_stream import TtsStream
from antiphon_app.server.bodies import LONGEST_BODY
from antiphon_app.server.json_limits import check_shape

T = TypeVar("T")

MOST_VALUES = 1000


class SpeechRequest(BaseModel):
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
    if len(data) > LONGEST_BODY:
        raise RequestError("text_too_long", f"A message may be {LONGEST_BODY // 2**20} MiB.", "text")
    check_shape(data if isinstance(data, str) else data.decode(errors="replace"), MOST_VALUES)
    try:
        return shape.validate_json(data)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        problem = first["msg"].removeprefix("Value error, ")[:200]
        if not first["loc"]:
            raise RequestError("invalid_request", f"{problem}.") from None
        field = str(first["loc"][-1])[:64]
        raise RequestError("invalid_value", f"{field}: {problem}.", field) from None


READ_WITHIN_S = 120  # a client that reads nothing for so long loses its place


class SpeechService:
    def __init__(self, tts: DeclaredTts, settings: Settings, urgency: Urgency = Urgency.BACKGROUND) -> None:
        """No request's work is more urgent than `urgency`, which by default puts all of it behind calls."""
        self.running: set[TtsStream] = set()
        self._tts = tts
        self._settings = settings
        self._urgency = urgency
        self._pace = Pace(settings.tts.speed)

    def admit(self, request: SpeechRequest, text: str, more: bool = False) -> TtsStream:
        """It holds a place until `release`."""
        limits = self._settings.speech
        text_stream = TextStream(text, limits.max_characters, more)
        voicing = self._tts.capabilities.voice.voicing(request.voice, request.speed)
        if len(self.running) >= limits.max_requests:
            raise RequestError("server_busy", "The voice has all the requests it can take. Try again soon.")
        preset = chunks_of_about(request.chunk_words) if request.chunk_words else PRESETS[request.preset]
        tts_stream = TtsStream(
            self._tts, self._settings, text_stream, preset, self._pace, voicing, self._urgency
        )
        self.running.add(tts_stream)
        return tts_stream

    def release(self, tts_stream: TtsStream) -> None:
        self.running.discard(tts_stream)
