"""Names the stage to fix first: not the longest, but the one whose fixing would be heard the most."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from antiphon.trace.budget import LINE_OF_STAGE, over_budget, spent_by_line
from antiphon.trace.what_if import Scale, SetTo
from antiphon_app.report.causes import explain
from antiphon_app.report.forecast import changed
from antiphon_app.report.summary import Summary
from antiphon_app.report.turns import TracedTurn

TURNS_PER_TRIAL = 100
MANY_FAILURES = 0.02  # of the turns
LONGEST_ERROR = 200


@dataclass(frozen=True)
class Advice:
    stage: str  # a line of the budget, a stage that has none, or "failures"
    gain_ms: float  # on average, over the turns in which it is slow
    cause: str
    remedy: str
    sentence: str


@dataclass(frozen=True)
class Trial:
    line: str
    limit: float | None  # none if the line was made twice as fast instead
    slow: list[TracedTurn]
    others: list[TracedTurn]
    gain_ms: float
    hidden: str | None  # the line that would take over most of the wait


def advise(summary: Summary, percentile: str, budget: Mapping[str, float]) -> Advice | None:
    """Tries each overrunning line at its budget, or with none, each line at twice its speed."""
    if (failed := summary.outcomes.get("failed", 0)) > MANY_FAILURES * summary.turns:
        cause = next(iter(summary.errors), "no reason was recorded")[:LONGEST_ERROR].rstrip(".")
        remedy = "Run `antiphon doctor`, and give that stage a fallback engine"
        sentence = f"Fix the failures first: {failed:,} of {summary.turns:,} turns failed. "
        sentence += f"The commonest error: {cause}. {remedy}."
        return Advice("failures", 0, cause, remedy, sentence)
    lines = {name: line for name, line in summary.stages.items() if name not in LINE_OF_STAGE}
    over = summary.over_budget(percentile)
    blamed = [
        over_budget(turn.overruns(budget))
        if over
        else [name for name, ms in spent_by_line(turn.stages).items() if ms]
        for turn in summary.sample
    ]
    trials = [
        _try(name, lines[name].limit_ms if over else None, summary.sample, blamed) for name in over or lines
    ]
    if not (made := [trial for trial in trials if trial]):
        return None
    best = max(made, key=lambda trial: trial.gain_ms * len(trial.slow))
    cause, remedy = explain(best.line, best.slow[:TURNS_PER_TRIAL], best.others[:TURNS_PER_TRIAL])
    opening = (
        f"Fix {best.line} first" if over else f"No stage is over budget. To go faster, start with {best.line}"
    )
    count = lines[best.line].turns_over if over else summary.heard
    where = "a turn" if count == summary.heard else f"in {count:,} of {summary.heard:,} turns"
    if best.limit is None:
        gain = f"twice as fast, it would save {best.gain_ms:,.0f} ms {where}"
    else:
        gain = f"at its {best.limit:,.0f} ms budget it would save {best.gain_ms:,.0f} ms {where}"
    hidden = f", and then {best.hidden} holds the reply up" if best.hidden else ""
    sentence = f"{opening}: {gain}{hidden}. Likely cause: {cause}. {remedy}."
    return Advice(best.line, round(best.gain_ms, 1), cause, remedy, sentence)


def _try(
    line: str, limit: float | None, sample: Sequence[TracedTurn], blamed: Sequence[list[str]]
) -> Trial | None:
    slow: list[TracedTurn] = []
    others: list[TracedTurn] = []
    for turn, lines in zip(sample, blamed, strict=True):
        (slow if line in lines else others).append(turn)
    if not slow:
        return None
    tried = slow[:: 1 + len(slow) // TURNS_PER_TRIAL]
    gains, grown = [], Counter[str]()
    for turn in tried:
        stages = changed(turn, {line: Scale(0.5) if limit is None else SetTo(limit)}).stages
        gains.append(max(sum(turn.stages.values()) - sum(stages.values()), 0))
        grown.update(spent_by_line(stages))
        grown.subtract(spent_by_line(turn.stages))
    uncovered = sum(gains) + grown[line] < 0.2 * grown[line]  # a fifth of the saving goes to other stages
    hidden = max(grown, key=grown.__getitem__) if uncovered else None
    return Trial(line, limit, slow, others, fmean(gains), hidden)
