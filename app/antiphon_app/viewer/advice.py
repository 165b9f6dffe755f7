"""The sentence from `antiphon traces` that names the stage to fix first."""

from collections.abc import Iterable, Mapping

from antiphon.trace.record import Record
from antiphon_app.report.advice import advise
from antiphon_app.report.summary import summarise
from antiphon_app.report.turns import as_turn


def sentence(records: Iterable[Record], budget: Mapping[str, float]) -> str:
    advice = advise(summarise(map(as_turn, records), budget), "p95")
    return advice.sentence if advice else ""
