"""Speech recognition."""

from typing import Annotated

from pydantic import Field

from antiphon.settings.engine import Device, EngineSettings
from antiphon.settings.section import Language

DEFAULT_ASR = "openai/whisper-base"


class AsrSettings(EngineSettings):
    stage = "asr"
    device: Device = "cpu"
    language: Language = "en"
    hotwords: tuple[str, ...] = ()
    partials: bool | None = None  # unset: unless the engine is metered
    batch_size: Annotated[int, Field(ge=1, le=64)] | None = None  # unset: by device
    batch_wait_ms: Annotated[float, Field(ge=0, le=1000)] = 5
