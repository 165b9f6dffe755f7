"""Checks that each embedded model is in the cache, and whole."""

from collections.abc import Callable, Iterator
from pathlib import Path

from antiphon.engines.store import ModelStore
from antiphon.errors import ModelError
from antiphon.settings import Settings
from antiphon_app.doctor.finding import Finding, Verdict


class _ReadOnlyStore(ModelStore):
    """Lets each engine look for its model in its own way, and stops where it would download."""

    def _build(self, folder: Path, kind: str, name: str, build: Callable[[Path], None]) -> None:
        raise ModelError(
            f"'{name}' is not in {self.root} yet; run `antiphon models pull` with these settings"
        )


def check_models(settings: Settings) -> Iterator[Finding]:
    store = _ReadOnlyStore(settings.models.dir)
    for stage in ("asr", "llm", "tts"):
        if not getattr(settings, stage).is_remote:
            yield _check(stage, settings, store)
    if settings.turn.model != "":
        finding = _check("turn", settings, store)
        if finding.verdict is Verdict.FAILED and settings.turn.model is None:
            finding = Finding(Verdict.NOTE, finding.subject, f"optional: {finding.detail}")
        yield finding


def _check(stage: str, settings: Settings, store: ModelStore) -> Finding:
    subject = f"{stage} model"
    try:
        return Finding(Verdict.OK, subject, str(_locate(stage, settings, store)))
    except ModelError as error:
        return Finding(Verdict.FAILED, subject, str(error))
    except (ImportError, OSError) as error:
        return Finding(
            Verdict.FAILED, subject, f"its runtime does not load ({error}); install Antiphon again"
        )


def _locate(stage: str, settings: Settings, store: ModelStore) -> Path:
    if stage == "asr":
        from antiphon.engines.asr.whisper import fetch_whisper

        return fetch_whisper(settings.asr, store)
    if stage == "llm":
        from antiphon.engines.llm.fetch import fetch_llm

        return fetch_llm(settings.llm, store)
    if stage == "tts":
        from antiphon.engines.tts.piper import fetch_voice

        return fetch_voice(settings.tts, store)
    from antiphon.engines.smart_turn import DEFAULT_MODEL, fetch_turn_model

    return fetch_turn_model(settings.turn.model or DEFAULT_MODEL, store)
