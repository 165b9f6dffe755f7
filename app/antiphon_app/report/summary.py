"""Boils any number of turns down to their percentiles, in one pass and little memory."""

import heapq
import random
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from antiphon.trace.budget import LINE_OF_STAGE
from antiphon.trace.what_if import is_number
from antiphon_app.report.turns import TracedTurn

STAGE_ORDER = ("endpoint", "queue", "asr", "first_text", "llm", "chunk", "tts")
OUTSIDE_SERVER = ("network", "playout")
METRICS = ("first_partial_ms", "llm_tokens_per_s", "barge_in_stop_ms", "loop_lag_ms")
SAMPLE_SIZE = 2000  # turns kept whole, for the predictions

Column = NDArray[np.float64]
Spread = dict[str, float]  # p50, p95, p99 and max


@dataclass(frozen=True)
class Line:
    """A line of the budget, or a stage that has none."""

    limit_ms: float | None
    waited: Spread
    took: Spread
    turns_over: int


@dataclass(frozen=True)
class Summary:
    turns: int
    calls: int
    outcomes: dict[str, int]
    heard: int
    estimated: int
    interrupted_before_heard: int
    turns_with_underruns: int
    first_audio_ms: Line | None  # none if nothing was heard
    in_server: Line | None
    stages: dict[str, Line]  # with `first_text` beside its two parts
    metrics: dict[str, Spread]
    errors: dict[str, int]
    slowest: list[TracedTurn]
    sample: list[TracedTurn]  # of the turns that were heard

    def over_budget(self, percentile: str) -> list[str]:
        limited = {name: line for name, line in self.stages.items() if line.limit_ms is not None}
        return [name for name, line in limited.items() if line.waited[percentile] > (line.limit_ms or 0)]


def spread(values: Column) -> Spread:
    points = np.percentile(values, [50, 95, 99, 100])
    return {name: round(float(ms), 1) for name, ms in zip(("p50", "p95", "p99", "max"), points, strict=True)}


def in_order(stages: Iterable[str]) -> list[str]:
    """As a turn goes through them, with any that this release does not know after the voice."""
    places = {name: place for place, name in enumerate([*STAGE_ORDER, "", *OUTSIDE_SERVER])}
    return sorted(stages, key=lambda name: places.get(name, places[""]))


def summarise(turns: Iterable[TracedTurn], budget: Mapping[str, float], slowest: int = 5) -> Summary:
    tally = _Tally(slowest)
    for turn in turns:
        tally.add(turn)
    return tally.summary(budget)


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
    def __init__(self, slowest: int) -> None:
        self._keep = slowest
        self._calls: set[str] = set()
        self._outcomes, self._errors = Counter[str](), Counter[str]()
        self._estimated = self._cut_in = self._underran = 0
        self._first_audio, self._in_server = array("d"), array("d")
        self._waited, self._took = _Stages(), _Stages()
        self._metrics = {name: array("d") for name in METRICS}
        self._slowest: list[tuple[float, int, TracedTurn]] = []
        self._sample: list[TracedTurn] = []
        self._chance = random.Random(0).random

    def add(self, turn: TracedTurn) -> None:
        self._calls.add(turn.call_id)
        self._outcomes[turn.outcome] += 1
        if turn.error:
            self._errors[turn.error] += 1
        self._underran += turn.ran_dry
        for name, values in self._metrics.items():
            if (value := turn.metrics.get(name)) is not None and is_number(value):
                values.append(value)
        if turn.first_audio_ms is not None and turn.was_waited_for:
            self._add_heard(turn, turn.first_audio_ms)
        elif turn.outcome == "interrupted":
            self._cut_in += 1

    def _add_heard(self, turn: TracedTurn, first_audio: float) -> None:
        in_server = first_audio
        for stage in OUTSIDE_SERVER:
            in_server -= turn.stages.get(stage, 0)
        self._first_audio.append(first_audio)
        self._in_server.append(in_server)
        self._estimated += turn.first_audio_source == "estimated"
        self._waited.add(turn.stages)
        self._took.add(turn.taken())
        count = len(self._first_audio)
        push = heapq.heappush if count <= self._keep else heapq.heappushpop
        push(self._slowest, (first_audio, -count, turn))
        if count <= SAMPLE_SIZE:
            self._sample.append(turn)
        elif (place := int(self._chance() * count)) < SAMPLE_SIZE:  # every turn is as likely to be kept
            self._sample[place] = turn

    def summary(self, budget: Mapping[str, float]) -> Summary:
        heard, took = len(self._first_audio), self._took.columns()

        def line(limit: float | None, waited: Column, took: Column | None = None) -> Line:
            waited = np.pad(waited, (0, heard - len(waited)))  # a turn without a stage did not wait for it
            over = 0 if limit is None else int(np.count_nonzero(waited > limit))
            return Line(limit, spread(waited), {} if took is None else spread(took), over)

        inside = sum(limit for name, limit in budget.items() if name not in OUTSIDE_SERVER)
        return Summary(
            turns=self._outcomes.total(),
            calls=len(self._calls),
            outcomes=dict(self._outcomes.most_common()),
            heard=heard,
            estimated=self._estimated,
            interrupted_before_heard=self._cut_in,
            turns_with_underruns=self._underran,
            first_audio_ms=line(sum(budget.values()), np.asarray(self._first_audio)) if heard else None,
            in_server=line(inside, np.asarray(self._in_server)) if heard else None,
            stages={
                name: line(budget.get(name), ms, took[name]) for name, ms in self._waited.columns().items()
            },
            metrics={name: spread(np.asarray(values)) for name, values in self._metrics.items() if values},
            errors=dict(self._errors.most_common(3)),
            slowest=[turn for _, _, turn in sorted(self._slowest, reverse=True)],
            sample=self._sample,
        )
