"""What the page is given. It draws and adds up these figures, and has no rules of its own about a turn."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from antiphon.trace.budget import LINE_OF_STAGE, over_budget
from antiphon.trace.graph import critical_path
from antiphon.trace.record import Record
from antiphon.trace.what_if import SCALED_WITH
from antiphon_app.report.call_timeline import call_timeline, describe_line
from antiphon_app.report.calls import CallEnd, harm_ms, transport_of
from antiphon_app.report.filters import ENGINES
from antiphon_app.report.turns import TracedTurn, as_turn, in_order
from antiphon_app.report.verdict import verdict


def turn_row(
    turn: TracedTurn, budget: Mapping[str, float], file: str = "", with_steps: bool = True
) -> Record:
    """Enough to list, filter, sum and forecast a turn. The rest is in its call's detail."""
    is_heard = turn.first_audio_ms is not None and turn.was_waited_for
    overruns = turn.overruns(budget)
    engines = [turn.setting(stage, key) for stage in ENGINES for key in ("engine", "model")]
    words = [
        turn.reply,
        turn.error,
        *(turn.ignored or ()),
        turn.source,
        transport_of(turn),
        *turn.tools,
        *engines,
    ]
    return {
        "file": file,
        "call": turn.call_id,
        "number": turn.turn,
        "time": 1000 * moment.timestamp() if (moment := turn.moment) else 0,
        "outcome": turn.outcome,
        "source": turn.source,
        "transport": transport_of(turn),
        "transcript": turn.transcript or "",
        "words": " ".join(word for word in words if isinstance(word, str)),
        "wait": turn.first_audio_ms,
        "wasWaitedFor": is_heard,
        "isEstimated": turn.first_audio_source == "estimated",
        "silence": turn.silence_ms,
        "charged": [
            (stage, LINE_OF_STAGE.get(stage, stage), turn.stages[stage]) for stage in in_order(turn.stages)
        ],
        "beyond": [(line, round(ms, 1)) for line, ms in overruns.items()],
        "overruns": over_budget(overruns) if is_heard else [],
        "steps": _steps(turn) if is_heard and with_steps else None,
        "ranDry": turn.ran_dry,
        "wasCutIn": turn.was_cut_in,
        "deadAir": turn.dead_air_ms,
        "harm": harm_ms(turn, budget),
    }


def _steps(turn: TracedTurn) -> list[tuple[str | None, float, tuple[int, ...]]]:
    """For each: the slider that changes it, its time, and the steps that it comes after."""
    return [
        (None if step.is_fixed else SCALED_WITH.get(step.stage, step.stage), round(step.ms, 1), step.after)
        for step in turn.steps()
    ]


def end_row(end: CallEnd) -> tuple[str, str, str]:
    return end.call_id, end.reason, describe_line(end.transport, end)


def call_detail(records: Sequence[Record], end: CallEnd | None, budget: Mapping[str, float]) -> Record:
    turns = list(map(as_turn, records))
    details = [
        {
            "number": turn.turn,
            "record": record,
            "verdict": verdict(turn, budget)._asdict(),
            "charges": [
                {"stage": step.stage, "start": round(start, 1), "end": round(stop, 1)}
                for step, start, stop in (critical_path(turn.steps()) if turn.stages else ())
            ],
            "deadAir": turn.dead_air,
        }
        for record, turn in zip(records, turns, strict=True)
    ]
    return {"timeline": asdict(call_timeline(turns, end)), "turns": details}
