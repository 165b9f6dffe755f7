"""Sums turns up. The wait is only ever given with what could have bought it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from antiphon_app.bench.turns import STUTTER_S, MeasuredTurn
from antiphon_app.simulate.microphone import Lag

LAGGING_MS = 20  # at the 99th percentile: a whole frame late

Figures = dict[str, Any]


def percentiles(values: Iterable[float | None], *ranks: int) -> dict[str, float | None]:
    known = [value for value in values if value is not None]
    return {f"p{rank}": round(float(np.percentile(known, rank)), 1) if known else None for rank in ranks}


def summarise(turns: Sequence[MeasuredTurn]) -> Figures:
    outcomes = Counter(turn.outcome for turn in turns)
    return {
        "turns": len(turns),
        "first_audio_ms": percentiles((turn.first_audio_ms for turn in turns), 50, 95, 99),
        "cut_ins": outcomes["cut_in"],
        "unanswered": outcomes["unanswered"],
        "underruns": sum(turn.underruns for turn in turns),
        "underrun_ms": round(sum(turn.underrun_ms for turn in turns), 1),
        "underrun_turns": sum(turn.underruns > 0 for turn in turns),
        "stuttered": sum(turn.underrun_ms > 1000 * STUTTER_S for turn in turns),
        "errors": dict(Counter(error for turn in turns for error in turn.errors)),
    }


def summarise_barge_in(turns: Sequence[MeasuredTurn]) -> Figures:
    outcomes = Counter(turn.barge_in for turn in turns)
    stop_ms = percentiles((turn.stop_ms for turn in turns), 50, 95)
    return {"stopped": outcomes["stopped"], "ignored": outcomes["ignored"], "stop_ms": stop_ms}


def summarise_lag(lag: Lag) -> dict[str, float | None]:
    return percentiles(lag.elements(), 99) | {"max": max(lag, default=None)}


def is_lagging(figures: Figures) -> bool:
    return bool((figures["caller_lag_ms"]["p99"] or 0) > LAGGING_MS)


def ratio(value: float | None, base: float | None) -> float | None:
    return round(value / base, 2) if value is not None and base else None
