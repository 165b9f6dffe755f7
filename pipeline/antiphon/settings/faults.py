"""What happens when an engine is slow or fails."""

from antiphon.settings.asr import AsrSettings
from antiphon.settings.llm import LlmSettings
from antiphon.settings.section import Section
from antiphon.settings.tts import TtsSettings


class FallbackSettings(Section):
    """A second engine for each stage, with the same keys as the first."""

    asr: AsrSettings | None = None
    llm: LlmSettings | None = None
    tts: TtsSettings | None = None


class FaultSettings(Section):
    apology: str = "Sorry, something went wrong. Please say that again."
