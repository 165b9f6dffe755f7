"""What happens when an engine is slow or fails."""

from typing import TypeVar

from antiphon.settings.asr import AsrSettings
from antiphon.settings.engine import EngineSettings
from antiphon.settings.llm import LlmSettings
from antiphon.settings.section import Seconds, Section
from antiphon.settings.tts import TtsSettings

S = TypeVar("S", bound=EngineSettings)

# These describe the conversation rather than the engine.
INHERITED = frozenset({"language", "hotwords", "system_prompt", "temperature", "speed"})


class FallbackSettings(Section):
    """A second engine for each stage, with the same keys as the first."""

    asr: AsrSettings | None = None
    llm: LlmSettings | None = None
    tts: TtsSettings | None = None

    def behind(self, stage: str, primary: S) -> S | None:
        """The stage's fallback, if it has one, with what it leaves unset taken from `primary`."""
        fallback: S | None = getattr(self, stage)
        if fallback is None:
            return None
        unset = (INHERITED & type(primary).model_fields.keys()) - fallback.model_fields_set
        return fallback.model_copy(update={key: getattr(primary, key) for key in unset})


class FaultSettings(Section):
    apology: str = "Sorry, something went wrong. Please say that again."
    asr_deadline_s: Seconds = 6
    llm_deadline_s: Seconds = 10
    tts_deadline_s: Seconds = 4
    probe_after_s: Seconds = 10
    hung_after_s: Seconds = 60

    def deadline_s(self, stage: str) -> float:
        return {"asr": self.asr_deadline_s, "llm": self.llm_deadline_s, "tts": self.tts_deadline_s}[stage]
