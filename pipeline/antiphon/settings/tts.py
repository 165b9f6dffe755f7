"""The voice."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from antiphon.engines.registry import PROVIDERS
from antiphon.errors import ConfigError
from antiphon.settings.engine import Device, EngineSettings
from antiphon.settings.section import Language

DEFAULT_VOICE = "en_US-ljspeech-medium"


class TtsSettings(EngineSettings):
    stage = "tts"
    device: Device = "auto"
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto"
    language: Language = "en"
    voice: str | None = None
    reference_audio: Path | None = None  # a clip of the voice to clone
    reference_text: str | None = None  # what that clip says
    accept_licence: bool = False  # for weights that forbid commercial use
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    response_format: Literal["pcm", "wav"] = "pcm"  # these three are for a server
    sample_rate: Annotated[int, Field(ge=4000, le=384_000)] = 24_000  # of PCM that does not state its own
    extra_body: dict[str, object] = {}
    pronunciations: dict[str, str] = {}

    def check_supported(self) -> None:
        provider, all_of = self.provider, PROVIDERS[self.stage].items()
        if provider.needs_url:
            return
        if self.device == "cuda" and not provider.cuda_obstacle:
            others = " or ".join(name for name, other in all_of if other.cuda_obstacle)
            raise ConfigError(
                f"tts.device is cuda, but the {self.engine} voice runs on the CPU only; "
                f"set tts.engine={others}, or tts.device=cpu"
            )
        if self.reference_audio and not provider.clones:
            *names, last = (name for name, other in all_of if other.clones)
            raise ConfigError(
                f"tts.reference_audio: this voice cannot clone; "
                f"set tts.engine to {', '.join(names)} or {last}"
            )

    @model_validator(mode="before")
    @classmethod
    def _language_of_a_piper_name(cls, given: Any) -> Any:
        named = isinstance(given, dict) and re.match(r"([a-z]{2})_[A-Z]{2}-", str(given.get("voice")))
        return {"language": named[1], **given} if named else given
