"""The sentence from `antiphon traces` that names what to fix first."""

from collections.abc import Iterable, Mapping

from antiphon_app.report.advice import advise
from antiphon_app.report.summary import summarise
from antiphon_app.report.turns import TracedTurn


def sentence(turns: Iterable[TracedTurn], budget: Mapping[str, float]) -> str:
    advice = advise(summarise(turns, budget), "p95", budget)
    return advice.sentence if advice else ""
