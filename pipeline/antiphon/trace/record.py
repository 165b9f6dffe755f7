"""A turn's trace as it is stored. traces/README.md describes the format."""

from datetime import UTC, datetime
from typing import Any

from antiphon.trace.critical_path import critical_path
from antiphon.trace.timeline import Timeline

VERSION = 1

Record = dict[str, Any]


def make_record(
    call_id: str, turn: int, outcome: str, timeline: Timeline, texts: dict[str, str | None]
) -> Record:
    def ms(moment: float | None) -> float | None:
        return None if moment is None else round((moment - timeline.origin) * 1000, 1)

    stages = {}
    if timeline.first_audio is not None:
        path = critical_path(timeline.spans, timeline.origin, timeline.first_audio)
        stages = {stage: round(seconds * 1000, 1) for stage, seconds in path.items()}
    return {
        "version": VERSION,
        "call_id": call_id,
        "turn": turn,
        "time": datetime.fromtimestamp(timeline.began_at, UTC).isoformat(timespec="milliseconds"),
        "outcome": str(outcome),
        "first_audio_ms": round(sum(stages.values()), 1) if stages else None,
        "stages": stages,
        **texts,
        "error": timeline.error,
        "notes": dict(timeline.notes),
        "spans": [
            {
                "name": span.name,
                "start_ms": ms(span.start),
                "end_ms": ms(span.end),
                "discarded": span.discarded,
                "notes": dict(span.notes),
            }
            for span in timeline.spans
        ],
    }
