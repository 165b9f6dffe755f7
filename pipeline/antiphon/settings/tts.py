"""The voice."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from antiphon.settings.engine import Device, EngineSettings

DEFAULT_VOICE = "en_US-ljspeech-medium"
TtsEngine = Literal["embedded", "kokoro", "sherpa", "xtts", "spark", "openai", "vllm"]


class TtsSettings(EngineSettings):
    engine: TtsEngine = "embedded"
    device: Device = "auto"
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto"
    language: str = "en"
    voice: str | None = None
    reference_audio: Path | None = None  # a clip of the voice to clone
    reference_text: str | None = None  # what that clip says
    accept_licence: bool = False  # for weights that forbid commercial use
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    pronunciations: dict[str, str] = {}
