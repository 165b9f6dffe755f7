"""Finds the models that the settings name, downloading and converting those that are not cached."""

from collections.abc import Sequence
from pathlib import Path

import structlog

from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.tts.choice import fetch_tts
from antiphon.errors import ModelError
from antiphon.settings import DEFAULT_TURN_MODEL, Settings

log = structlog.get_logger()


def embedded_stages(settings: Settings) -> list[str]:
    return [stage for stage in ("asr", "llm", "tts") if not getattr(settings, stage).is_remote]


def fetch_model(stage: str, settings: Settings, store: ModelStore) -> Path:
    """`stage` is asr, llm, tts or turn. Only that stage's libraries are imported."""
    if stage == "asr":
        from antiphon.engines.asr.whisper.fetch import fetch_whisper

        return fetch_whisper(settings.asr, store)
    if stage == "llm":
        from antiphon.engines.llm.embedded.fetch import fetch_llm

        return fetch_llm(settings.llm, store)
    if stage == "tts":
        return fetch_tts(settings.tts, store)
    from antiphon.engines.turn.smart_turn import fetch_turn_model

    return fetch_turn_model(settings.turn.model or DEFAULT_TURN_MODEL, store)


def fetch_embedded(settings: Settings, store: ModelStore, stages: Sequence[str]) -> None:
    for stage in stages:
        fetch_model(stage, settings, store)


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
