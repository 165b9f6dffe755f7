"""A turn's trace as it is stored. traces/README.md describes the format."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from antiphon.trace.budget import over_budget
from antiphon.trace.critical_path import critical_path
from antiphon.trace.metrics import measure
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


def make_record(heading: Heading, timeline: Timeline, now: float) -> Record:
    zero = timeline.origin - (timeline.network_s or 0)  # when the user finished, at their end of the line
    spans, stages, source = timeline.spans, {}, None
    if timeline.network_s:
        spans = [Span("uplink", zero, timeline.origin), *spans]
    if timeline.first_audio is not None:
        silence_s = float(timeline.notes.get("endpoint_wait_ms", "inf")) / 1000
        path = critical_path(spans, zero, timeline.first_audio, timeline.origin + silence_s)
        stages = {stage: round(seconds * 1000, 1) for stage, seconds in path.items()}
        source = "reported" if "first_audio_reported" in timeline.notes else "estimated"
    nearest = sorted(spans, key=lambda span: abs(span.start - zero))[:MOST_SPANS]
    return {
        "version": VERSION,
        "call_id": heading.call_id,
        "turn": heading.turn,
        "time": (datetime.now(UTC) - timedelta(seconds=now - zero)).isoformat(timespec="milliseconds"),
        "source": heading.source,
        "outcome": str(heading.outcome),
        "first_audio_ms": round(sum(stages.values()), 1) if stages else None,
        "first_audio_source": source,
        "stages": stages,
        "over_budget": over_budget(stages, heading.setup["budget_ms"]),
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
        "metrics": measure(timeline, zero),
        "setup": heading.setup,
        "recording": heading.recording,
        "spans": [_span_record(span, zero) for span in sorted(nearest, key=lambda span: span.start)],
    }


def _span_record(span: Span, zero: float) -> Record:
    record = {
        "name": span.name,
        "start_ms": round((span.start - zero) * 1000, 1),
        "end_ms": None if span.end is None else round((span.end - zero) * 1000, 1),
        "discarded": span.discarded,
        "notes": dict(span.notes),
    }
    return (
        record | {"marks_ms": [round((mark - zero) * 1000) for mark in span.marks]} if span.marks else record
    )
