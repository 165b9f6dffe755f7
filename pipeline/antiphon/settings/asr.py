"""Speech recognition."""

from typing import Annotated

from pydantic import Field

from antiphon.settings.engine import Device, Engine, EngineSettings
from antiphon.settings.section import Language

DEFAULT_ASR = "openai/whisper-base"


class AsrSettings(EngineSettings):
    engine: Engine = "embedded"
    device: Device = "cpu"
    language: Language = "en"
    hotwords: tuple[str, ...] = ()
    partials: bool | None = None  # unset: only when embedded, since a server may charge for each
    batch_size: Annotated[int, Field(ge=1, le=64)] | None = None  # unset: by device
    batch_wait_ms: Annotated[float, Field(ge=0, le=1000)] = 5
