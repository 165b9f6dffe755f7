"""A turn's trace as it is stored. traces/README.md describes the format."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec

from antiphon.trace.budget import over_budget, overruns
from antiphon.trace.graph import STAGES, stages_of, steps_to, time_taken
from antiphon.trace.metrics import measure
from antiphon.trace.spans import TracedSpan, dead_air
from antiphon.trace.timeline import Span, Timeline

VERSION = 1
MOST_SPANS = 200  # a long turn or reply has hundreds; those nearest its zero are kept

Record = dict[str, Any]


@dataclass(frozen=True)
class Heading:
    """What a record says besides its timings."""

    call_id: str
    turn: int
    source: str
    outcome: str
    transcript: str | None
    reply: str | None
    setup: Record
    recording: Record | None = None


def make_record(heading: Heading, timeline: Timeline, now: float, today: datetime) -> Record:
    """`now` and `today` are the same moment, by the event loop's clock and by the calendar."""
    zero = timeline.origin - (timeline.network_s or 0)  # when the user finished, at their end of the line
    spans, stages, source = timeline.spans, {}, None
    if timeline.network_s:
        spans = [Span("uplink", zero, timeline.origin), *spans]
    traced = [_traced(span, zero) for span in spans]
    silence_ms = float(wait) if (wait := timeline.notes.get("endpoint_wait_ms")) is not None else None
    first_audio_ms, end_ms = None, _ms(timeline.closed_at or now, zero)
    if timeline.first_audio is not None:
        steps = steps_to(
            _ms(timeline.first_audio, zero), traced, silence_ms, heading.setup["turn"]["speculate"]
        )
        has_tool = any(span.name == "tool" for span in spans)
        stages = stages_of(steps, (stage for stage in STAGES if stage != "tool" or has_tool))
        first_audio_ms = round(sum(stages.values()), 1)
        source = "reported" if "first_audio_reported" in timeline.notes else "estimated"
    over = overruns(stages, time_taken(stages, traced, silence_ms), heading.setup["budget_ms"])
    silences = dead_air(traced, first_audio_ms, end_ms)
    nearest = sorted(spans, key=lambda span: abs(span.start - zero))[:MOST_SPANS]
    return {
        "version": VERSION,
        "call_id": heading.call_id,
        "turn": heading.turn,
        "time": (today - timedelta(seconds=now - zero)).isoformat(timespec="milliseconds"),
        "source": heading.source,
        "outcome": str(heading.outcome),
        "first_audio_ms": first_audio_ms,
        "first_audio_source": source,
        "end_ms": end_ms,
        "stages": stages,
        "over_budget": over_budget(over),
        "transcript": heading.transcript,
        "reply": heading.reply,
        "ignored": timeline.ignored,
        "error": timeline.error,
        "endpoint": {
            "wait_ms": timeline.notes.get("endpoint_wait_ms"),
            "why": timeline.notes.get("endpoint_why"),
            "cut_in": bool(timeline.notes.get("cut_in")),
            "pauses": timeline.pauses,
        },
        "metrics": measure(timeline, zero)
        | {"dead_air_ms": round(sum(end - start for start, end in silences), 1)},
        "setup": heading.setup,
        "recording": heading.recording,
        "spans": [_span_record(span, zero) for span in sorted(nearest, key=lambda span: span.start)],
    }


def _ms(moment: float, zero: float) -> float:
    return round(float(moment - zero) * 1000, 1)


def _traced(span: Span, zero: float) -> TracedSpan:
    end_ms = None if span.end is None else _ms(span.end, zero)
    return TracedSpan(span.name, _ms(span.start, zero), end_ms, span.discarded, dict(span.notes))


def _span_record(span: Span, zero: float) -> Record:
    record = msgspec.structs.asdict(_traced(span, zero))
    return (
        record | {"marks_ms": [round((mark - zero) * 1000) for mark in span.marks]} if span.marks else record
    )
