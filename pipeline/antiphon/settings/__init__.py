"""Every setting, with its type, limits and default. docs/settings.md explains them."""

import re
from pathlib import Path
from typing import Any

from pydantic import field_validator, model_validator

from antiphon.settings.asr import DEFAULT_ASR, AsrSettings
from antiphon.settings.call import CallSettings, WebhookSettings
from antiphon.settings.engine import EngineSettings
from antiphon.settings.faults import FallbackSettings, FaultSettings
from antiphon.settings.language import with_language
from antiphon.settings.lines import (
    ListenerSettings,
    SipSettings,
    TelnyxSettings,
    TwilioSettings,
    WebRtcSettings,
)
from antiphon.settings.llm import DEFAULT_LLM, DEFAULT_PROMPT, LlmSettings
from antiphon.settings.records import BudgetSettings, LogSettings, TraceSettings
from antiphon.settings.section import Language, Section
from antiphon.settings.server import ServerSettings
from antiphon.settings.speech import SpeechSettings
from antiphon.settings.tools import ToolSettings
from antiphon.settings.tts import DEFAULT_VOICE, TtsSettings
from antiphon.settings.turn import DEFAULT_TURN_MODEL, TurnSettings, WordSettings

__all__ = [
    "DEFAULT_ASR",
    "DEFAULT_LLM",
    "DEFAULT_PROMPT",
    "DEFAULT_TURN_MODEL",
    "DEFAULT_VOICE",
    "AsrSettings",
    "BudgetSettings",
    "EngineSettings",
    "FallbackSettings",
    "FaultSettings",
    "LlmSettings",
    "LogSettings",
    "ModelSettings",
    "ServerSettings",
    "Settings",
    "SpeechSettings",
    "ToolSettings",
    "TraceSettings",
    "TtsSettings",
    "TurnSettings",
    "WordSettings",
]


class ModelSettings(Section):
    dir: Path | None = None


class Settings(Section):
    language: Language = "en"
    asr: AsrSettings = AsrSettings()
    llm: LlmSettings = LlmSettings()
    tts: TtsSettings = TtsSettings()
    speech: SpeechSettings = SpeechSettings()
    tools: ToolSettings = ToolSettings()
    call: CallSettings = CallSettings()
    webhook: WebhookSettings = WebhookSettings()
    fallback: FallbackSettings = FallbackSettings()
    faults: FaultSettings = FaultSettings()
    turn: TurnSettings = TurnSettings()
    traces: TraceSettings = TraceSettings()
    budget: BudgetSettings = BudgetSettings()
    server: ServerSettings = ServerSettings()
    webrtc: WebRtcSettings = WebRtcSettings()
    twilio: TwilioSettings = TwilioSettings()
    telnyx: TelnyxSettings = TelnyxSettings()
    audiosocket: ListenerSettings = ListenerSettings()
    sip: SipSettings = SipSettings()
    log: LogSettings = LogSettings()
    models: ModelSettings = ModelSettings()

    def engine_of(self, stage: str) -> EngineSettings:
        return {"asr": self.asr, "llm": self.llm, "tts": self.tts}[stage]

    @model_validator(mode="before")
    @classmethod
    def _follow_the_language(cls, given: Any) -> Any:
        is_given = isinstance(given, dict) and isinstance(given.get("language"), str)
        return with_language(given, given["language"]) if is_given else given

    @field_validator("language")
    @classmethod
    def _is_a_code(cls, language: str) -> str:
        if not re.fullmatch("[a-z]{2,3}", language):
            raise ValueError("should be a code such as en, de or zh; only asr.language can be auto")
        return language
