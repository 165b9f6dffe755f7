"""Every engine that the settings name: each stage's own, and any fallback behind it."""

from dataclasses import dataclass

from antiphon.settings import EngineSettings, Settings


@dataclass(frozen=True)
class Entry:
    stage: str
    name: str  # its section of the settings: tts or fallback.tts, say
    settings: Settings  # in which this engine is the stage's own

    @property
    def section(self) -> EngineSettings:
        section: EngineSettings = getattr(self.settings, self.stage)
        return section


def roster(settings: Settings) -> list[Entry]:
    entries = []
    for stage in ("asr", "llm", "tts"):
        entries.append(Entry(stage, stage, settings))
        if fallback := settings.fallback.behind(stage, getattr(settings, stage)):
            entries.append(Entry(stage, f"fallback.{stage}", settings.model_copy(update={stage: fallback})))
    return entries
