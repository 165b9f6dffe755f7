"""Speech recognition."""

from pydantic import field_validator

from antiphon.settings.engine import Device, Engine, EngineSettings

DEFAULT_ASR = "openai/whisper-base"


class AsrSettings(EngineSettings):
    engine: Engine = "embedded"
    device: Device = "cpu"
    language: str = "en"
    hotwords: tuple[str, ...] = ()
    partials: bool | None = None  # unset: only when embedded, since a server may charge for each

    @field_validator("language")
    @classmethod
    def _without_region(cls, language: str) -> str:
        return language.lower().replace("_", "-").partition("-")[0]
