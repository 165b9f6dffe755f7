"""Checks that each embedded model is in the cache, and whole."""

from collections.abc import Callable, Iterator
from pathlib import Path

from antiphon.engines.resilience.failover import as_named
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import engine_specs, fetch_model
from antiphon.errors import AntiphonError, ModelError
from antiphon.settings import Settings
from antiphon_app.doctor.finding import Finding, Verdict


class _ReadOnlyStore(ModelStore):
    """Lets each engine look for its model in its own way, and stops where it would download."""

    def _build(self, folder: Path, kind: str, name: str, build: Callable[[Path], None]) -> None:
        raise ModelError(
            f"'{name}' is not in {self.root} yet; run `antiphon models pull` with these settings"
        )


def check_models(settings: Settings) -> Iterator[Finding]:
    store = _ReadOnlyStore(settings.models.dir, thorough=True)
    for spec in engine_specs(settings):
        if spec.has_model_files:
            yield _check(spec.stage, spec.name, spec.settings, store)
    if settings.turn.model != "":
        finding = _check("turn", "turn", settings, store)
        if finding.verdict is Verdict.FAILED and settings.turn.model is None:
            finding = Finding(Verdict.NOTE, finding.subject, f"optional: {finding.detail}")
        yield finding


def _check(stage: str, name: str, settings: Settings, store: ModelStore) -> Finding:
    subject = f"{name} model"
    try:
        return Finding(Verdict.OK, subject, str(fetch_model(stage, settings, store)))
    except AntiphonError as error:
        return Finding(Verdict.FAILED, subject, as_named(name, str(error)))
    except (ImportError, OSError) as error:
        return Finding(
            Verdict.FAILED, subject, f"its runtime does not load ({error}); install Antiphon again"
        )
