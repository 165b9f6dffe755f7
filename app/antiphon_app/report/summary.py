"""Boils any number of turns down to their percentiles, in one pass and little memory."""

import heapq
import random
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from antiphon.engines.metering import UNITS
from antiphon.trace.budget import LINE_OF_STAGE, OUTSIDE_SERVER, over_budget, overruns
from antiphon.trace.spans import is_number
from antiphon_app.report.turns import TracedTurn, in_order

METRICS = ("first_partial_ms", "llm_tokens_per_s", "barge_in_stop_ms", "loop_lag_ms")
BILLED = {unit: f"billed_{unit}" for unit in UNITS}
SAMPLE_SIZE = 10_000  # turns kept whole, for the predictions: as many as the viewer holds

Column = NDArray[np.float64]
Spread = dict[str, float]  # p50, p95, p99 and max


@dataclass(frozen=True)
class Line:
    """A line of the budget, or a stage that has none."""

    limit_ms: float | None
    waited: Spread
    took: Spread
    turns_over: int
    over: Spread  # of the wait beyond what it was allowed

    def is_over(self, percentile: str) -> bool:
        return self.over[percentile] > 0


@dataclass(frozen=True)
class Summary:
    turns: int
    calls: int
    outcomes: dict[str, int]
    heard: int
    estimated: int
    interrupted_before_heard: int
    cut_ins: int
    turns_with_underruns: int
    turns_with_dead_air: int
    dead_air_ms: Spread  # in a turn
    turns_over_budget: int
    first_audio_ms: Line | None  # none if nothing was heard
    in_server: Line | None
    stages: dict[str, Line]  # with `first_text` beside its two parts
    metrics: dict[str, Spread]
    billed: dict[str, float]  # in all, by unit
    errors: dict[str, int]
    slowest: list[TracedTurn]
    sample: list[TracedTurn]  # of the turns that were heard

    def over_budget(self, percentile: str) -> list[str]:
        return [
            name
            for name, line in self.stages.items()
            if name not in LINE_OF_STAGE and line.is_over(percentile)
        ]


def spread(values: Column) -> Spread:
    points = np.percentile(values, [50, 95, 99, 100])
    return {name: round(float(ms), 1) for name, ms in zip(("p50", "p95", "p99", "max"), points, strict=True)}


def summarise(turns: Iterable[TracedTurn], budget: Mapping[str, float], slowest: int = 5) -> Summary:
    tally = _Tally(slowest, budget)
    for turn in turns:
        tally.add(turn)
    return tally.summary()


class _Stages:
    """Many turns' stages. Those with the same names share one array, which takes a turn in one step."""

    def __init__(self) -> None:
        self._tables: defaultdict[tuple[str, ...], array[float]] = defaultdict(lambda: array("d"))

    def add(self, stages: Mapping[str, float]) -> None:
        self._tables[tuple(stages)].fromlist([*stages.values()])

    def columns(self) -> dict[str, Column]:
        """For each stage and each line of the budget, its time in the turns that had it."""
        parts = defaultdict(list)
        for names, table in self._tables.items():
            columns = {name: np.asarray(table)[at :: len(names)] for at, name in enumerate(names)}
            for stage in LINE_OF_STAGE.keys() & names:
                columns[LINE_OF_STAGE[stage]] = columns[stage] + columns.get(LINE_OF_STAGE[stage], 0)
            for name, column in columns.items():
                parts[name].append(column)
        return {name: np.concatenate(parts[name]) for name in in_order(parts)}


class _Tally:
    def __init__(self, slowest: int, budget: Mapping[str, float]) -> None:
        self._budget = budget
        self._keep = slowest
        self._calls: set[str] = set()
        self._outcomes, self._errors = Counter[str](), Counter[str]()
        self._estimated = self._unheard = self._cut_ins = self._underran = self._overran = 0
        self._first_audio, self._in_server, self._dead_air = array("d"), array("d"), array("d")
        self._waited, self._took, self._over = _Stages(), _Stages(), _Stages()
        self._metrics = {name: array("d") for name in METRICS}
        self._billed = dict.fromkeys(UNITS, 0.0)
        self._slowest: list[tuple[float, int, TracedTurn]] = []
        self._sample: list[TracedTurn] = []
        self._chance = random.Random(0).random

    def add(self, turn: TracedTurn) -> None:
        self._calls.add(turn.call_id)
        self._outcomes[turn.outcome] += 1
        if turn.error:
            self._errors[turn.error] += 1
        self._underran += turn.ran_dry
        self._unheard += turn.was_interrupted_before_heard
        self._cut_ins += turn.was_cut_in
        for unit, name in BILLED.items():
            if turn.metrics.get(name):
                self._billed[unit] += turn.metric(name)
        self._dead_air.append(turn.dead_air_ms)
        for name, values in self._metrics.items():
            if (value := turn.metrics.get(name)) is not None and is_number(value):
                values.append(value)
        if turn.first_audio_ms is not None and turn.was_waited_for:
            self._add_heard(turn, turn.first_audio_ms)

    def _add_heard(self, turn: TracedTurn, first_audio: float) -> None:
        in_server = first_audio
        for stage in OUTSIDE_SERVER:
            in_server -= turn.stages.get(stage, 0)
        self._first_audio.append(first_audio)
        self._in_server.append(in_server)
        self._estimated += turn.first_audio_source == "estimated"
        self._waited.add(turn.stages)
        self._took.add(taken := turn.taken())
        self._over.add(over := overruns(turn.stages, taken, self._budget))
        self._overran += bool(over_budget(over))
        count = len(self._first_audio)
        push = heapq.heappush if count <= self._keep else heapq.heappushpop
        push(self._slowest, (first_audio, -count, turn))
        if count <= SAMPLE_SIZE:
            self._sample.append(turn)
        elif (place := int(self._chance() * count)) < SAMPLE_SIZE:  # every turn is as likely to be kept
            self._sample[place] = turn

    def summary(self) -> Summary:
        heard, budget = len(self._first_audio), self._budget
        took, overs = self._took.columns(), self._over.columns()

        def line(limit: float | None, waited: Column, name: str = "") -> Line:
            waited = np.pad(waited, (0, heard - len(waited)))  # a turn without a stage did not wait for it
            over = np.zeros(heard) if limit is None else waited - limit
            if name in overs:
                over = np.pad(overs[name], (0, heard - len(overs[name])))
            return Line(
                limit,
                spread(waited),
                spread(took[name]) if name else {},
                int(np.count_nonzero(over > 0.01)),
                spread(over),
            )

        inside = sum(limit for name, limit in budget.items() if name not in OUTSIDE_SERVER)
        return Summary(
            turns=self._outcomes.total(),
            calls=len(self._calls),
            outcomes=dict(self._outcomes.most_common()),
            heard=heard,
            estimated=self._estimated,
            interrupted_before_heard=self._unheard,
            cut_ins=self._cut_ins,
            turns_with_underruns=self._underran,
            turns_with_dead_air=int(np.count_nonzero(self._dead_air)),
            dead_air_ms=spread(np.asarray(self._dead_air or [0.0])),
            turns_over_budget=self._overran,
            first_audio_ms=line(sum(budget.values()), np.asarray(self._first_audio)) if heard else None,
            in_server=line(inside, np.asarray(self._in_server)) if heard else None,
            stages={name: line(budget.get(name), ms, name) for name, ms in self._waited.columns().items()},
            metrics={name: spread(np.asarray(values)) for name, values in self._metrics.items() if values},
            billed={unit: round(amount, 1) for unit, amount in self._billed.items() if amount},
            errors=dict(self._errors.most_common(3)),
            slowest=[turn for _, _, turn in sorted(self._slowest, reverse=True)],
            sample=sorted(
                self._sample, key=lambda turn: (turn.time or "", turn.id)
            ),  # however they were read
        )
