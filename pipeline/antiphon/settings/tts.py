"""The voice."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from antiphon.settings.engine import Device, EngineSettings
from antiphon.settings.section import Language

DEFAULT_VOICE = "en_US-ljspeech-medium"
TtsEngine = Literal["embedded", "kokoro", "sherpa", "xtts", "spark", "openai", "vllm"]


class TtsSettings(EngineSettings):
    engine: TtsEngine = "embedded"
    device: Device = "auto"
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto"
    language: Language = "en"
    voice: str | None = None
    reference_audio: Path | None = None  # a clip of the voice to clone
    reference_text: str | None = None  # what that clip says
    accept_licence: bool = False  # for weights that forbid commercial use
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    pronunciations: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _language_of_a_piper_name(cls, given: Any) -> Any:
        named = isinstance(given, dict) and re.match(r"([a-z]{2})_[A-Z]{2}-", str(given.get("voice")))
        return {"language": named[1], **given} if named else given
