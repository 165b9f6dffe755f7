"""The engines that the settings choose, and the fetching of their models."""

from dataclasses import dataclass
from pathlib import Path

import structlog

from antiphon.engines.registry import STAGES, function
from antiphon.engines.runtime.store import ModelStore
from antiphon.errors import ModelError
from antiphon.settings import DEFAULT_TURN_MODEL, EngineSettings, Settings

log = structlog.get_logger()


@dataclass(frozen=True)
class EngineSpec:
    """A stage's engine, or its fallback, as the settings describe it."""

    stage: str
    name: str  # its section of the settings: tts or fallback.tts, say
    settings: Settings  # in which this engine is the stage's primary

    @property
    def section(self) -> EngineSettings:
        return self.settings.engine_of(self.stage)

    @property
    def has_model_files(self) -> bool:
        return self.section.provider.fetch is not None


def engine_specs(settings: Settings) -> list[EngineSpec]:
    specs = []
    for stage in STAGES:
        specs.append(EngineSpec(stage, stage, settings))
        if fallback := settings.fallback.behind(stage, settings.engine_of(stage)):
            specs.append(
                EngineSpec(stage, f"fallback.{stage}", settings.model_copy(update={stage: fallback}))
            )
    return specs


def fetch_model(stage: str, settings: Settings, store: ModelStore) -> Path:
    """Finds the model of asr, llm, tts or turn, downloading and converting it if it is not cached."""
    if stage == "turn":
        from antiphon.engines.turn.smart_turn import fetch_turn_model

        return fetch_turn_model(settings.turn.model or DEFAULT_TURN_MODEL, store)
    section = settings.engine_of(stage)
    assert section.provider.fetch, "only an engine with model files is fetched"
    section.check_supported()
    path: Path = function(section.provider.fetch)(section, store)
    return path


def fetch_turn_model_if_any(settings: Settings, store: ModelStore, try_again: bool) -> Path | None:
    """The default model is optional. Once the hub has refused it, it is asked again only on `try_again`."""
    if settings.turn.model is not None:
        return fetch_model("turn", settings, store) if settings.turn.model else None
    if try_again or not store.was_unavailable(DEFAULT_TURN_MODEL):
        try:
            path = fetch_model("turn", settings, store)
        except ModelError as error:
            log.debug(str(error))
            store.remember_unavailable(DEFAULT_TURN_MODEL, True)
        else:
            store.remember_unavailable(DEFAULT_TURN_MODEL, False)
            return path
    log.warning(
        f"{DEFAULT_TURN_MODEL} could not be fetched, so turns end on silence and words alone; "
        "`antiphon models pull` tries again, or set turn.model to a local file"
    )
    return None
