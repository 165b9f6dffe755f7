"""Reads `--what-if` and applies it to a run."""

import re
from collections.abc import Collection, Mapping, Sequence

import msgspec

from antiphon.errors import ConfigError
from antiphon.trace.graph import stages_of
from antiphon.trace.what_if import Change, Scale, SetTo, changed_steps, work_by_stage
from antiphon_app.report.summary import Summary, summarise
from antiphon_app.report.turns import TracedTurn, in_order

_CHANGE = re.compile(r"([\w.-]+)\s*=\s*(\d{1,9}(?:\.\d+)?)\s*(x|ms|s)")


def parse_change(texts: Sequence[str], stages: Collection[str]) -> Change:
    change: dict[str, Scale | SetTo] = {}
    for text in map(str.strip, ",".join(texts).split(",")):
        match = _CHANGE.fullmatch(text.lower())
        if not match or (match[3] == "x" and not float(match[2])):
            raise ConfigError(f"--what-if {text!r}: write llm=2x for twice as fast, or endpoint=200ms")
        stage, amount, unit = match[1], float(match[2]), match[3]
        if stage not in stages:
            known = ", ".join(in_order(stages)) or "none, as nothing was heard"
            raise ConfigError(f"--what-if {text!r}: these turns have no such stage; they have {known}")
        change[stage] = Scale(1 / amount) if unit == "x" else SetTo(amount * (1000 if unit == "s" else 1))
    return change


def describe_change(change: Change) -> str:
    return " and ".join(
        f"{stage} took {how.ms:g} ms"
        if isinstance(how, SetTo)
        else f"{stage} were {1 / how.factor:g}x as fast"
        for stage, how in change.items()
    )


class PredictedTurn(TracedTurn, gc=False):
    work: dict[str, float] = msgspec.field(default_factory=dict)

    def taken(self) -> dict[str, float]:
        return {stage: max(self.work.get(stage, 0), waited) for stage, waited in self.stages.items()}


def changed(turn: TracedTurn, change: Change) -> TracedTurn:
    """The turn as it would have been. Its spans would have been others, so it has none."""
    steps = changed_steps(turn.steps(), change)
    stages = stages_of(steps, turn.stages)
    first_audio = (turn.first_audio_ms or 0) + sum(stages.values()) - sum(turn.stages.values())
    predicted = PredictedTurn(**msgspec.structs.asdict(turn), work=work_by_stage(steps))
    return msgspec.structs.replace(predicted, stages=stages, first_audio_ms=first_audio, spans=[])


def forecast(summary: Summary, change: Change, budget: Mapping[str, float]) -> tuple[Summary, Summary]:
    """The same sample of turns, as recorded and as predicted."""
    return summarise(summary.sample, budget), summarise((changed(t, change) for t in summary.sample), budget)
