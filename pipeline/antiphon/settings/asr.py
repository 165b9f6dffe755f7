"""Speech recognition."""

from antiphon.settings.engine import Device, Engine, EngineSettings
from antiphon.settings.section import Language

DEFAULT_ASR = "openai/whisper-base"


class AsrSettings(EngineSettings):
    engine: Engine = "embedded"
    device: Device = "cpu"
    language: Language = "en"
    hotwords: tuple[str, ...] = ()
    partials: bool | None = None  # unset: only when embedded, since a server may charge for each
