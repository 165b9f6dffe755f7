"""Lays a call's turns on one time axis. The terminal and the viewer both draw what this gives."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from antiphon_app.report.calls import CallEnd, transport_of
from antiphon_app.report.turns import TracedTurn

LANES = {
    "speech": "caller",
    "ignored": "caller",
    "playback": "assistant",
    "filler": "assistant",
    "apology": "assistant",
    "tool": "tools",
}
ENDINGS = {
    "caller_hung_up": "the caller hung up",
    "hung_up": "the assistant hung up",
    "silence": "the caller stayed silent",
    "transferred": "it was transferred",
}
BETWEEN_TURNS_MS = 1000  # for records that have no time


@dataclass(frozen=True)
class Mark:
    lane: str  # caller, assistant, tools or trouble
    kind: str
    start_ms: float
    end_ms: float
    turn: int
    label: str


@dataclass(frozen=True)
class Exchange:
    turn: int
    zero_ms: float
    first_audio_ms: float | None
    silence_ms: float | None  # that the endpointer asked for
    transcript: str | None
    reply: str | None
    notes: list[str]


@dataclass(frozen=True)
class CallTimeline:
    call_id: str
    line: str  # the transport, with its loss and jitter
    ending: str
    length_ms: float
    marks: list[Mark]
    exchanges: list[Exchange]


def call_timeline(turns: Sequence[TracedTurn], end: CallEnd | None) -> CallTimeline:
    turns = sorted(turns, key=lambda turn: turn.turn)
    marks: list[Mark] = []
    exchanges, length_ms, opened = [], 0.0, _opening(turns, end)
    for turn in turns:
        first_ms, last_ms = turn.extent_ms
        zero = length_ms + BETWEEN_TURNS_MS - first_ms
        if opened is not None and (moment := turn.moment):
            zero = round(1000 * moment.timestamp() - opened, 1)
        own = [
            Mark(lane, kind, zero + start, zero + stop, turn.turn, label)
            for lane, kind, start, stop, label in _marks(turn)
        ]
        notes = [mark.label for mark in own if mark.lane in ("tools", "trouble")]
        exchanges.append(
            Exchange(
                turn.turn,
                zero,
                turn.first_audio_ms if turn.was_waited_for else None,
                turn.silence_ms,
                turn.transcript,
                turn.reply,
                notes,
            )
        )
        marks += own
        length_ms = max(length_ms, zero + max(last_ms, turn.end_ms or 0))
    length_ms = max(length_ms, 1000 * (end.seconds or 0) if end else 0, 1)
    ending = ENDINGS.get(end.reason, end.reason.replace("_", " ")) if end else ""
    return CallTimeline(
        turns[0].call_id, describe_line(transport_of(turns[0]), end), ending, length_ms, marks, exchanges
    )


def describe_line(transport: str | None, end: CallEnd | None) -> str:
    parts = [transport]
    if end and end.jitter_ms is not None:
        parts += [f"{end.loss or 0:.1%} loss", f"{end.jitter_ms:,.0f} ms jitter"]
    return ", ".join(filter(None, parts))


def _opening(turns: Sequence[TracedTurn], end: CallEnd | None) -> float | None:
    """In milliseconds since 1970."""
    starts = [1000 * moment.timestamp() + turn.extent_ms[0] for turn in turns if (moment := turn.moment)]
    with suppress(ValueError, OverflowError):
        starts.append(1000 * datetime.fromisoformat((end and end.started) or "").timestamp())
    return min(starts, default=None)


def _marks(turn: TracedTurn) -> Iterator[tuple[str, str, float, float, str]]:
    over_at = turn.extent_ms[1] if turn.end_ms is None else turn.end_ms
    if turn.source == "request":
        yield "caller", "typed", 0, 0, "typed"
    for span in turn.spans:
        if span.name == "tool":
            took = (
                "was still running" if span.end_ms is None else f"took {span.last_ms - span.start_ms:,.0f} ms"
            )
            end_ms = over_at if span.end_ms is None else span.last_ms
            yield "tools", "tool", span.start_ms, end_ms, f"{span.notes.get('name', 'a tool')} {took}"
        elif span.name in LANES:
            yield LANES[span.name], span.name, span.start_ms, span.last_ms, span.name
    for start, end in turn.dead_air:
        yield "trouble", "dead_air", start, end, f"{end - start:,.0f} ms of dead air"
    if dropped := turn.metric("history_dropped"):
        yield "trouble", "history", over_at, over_at, f"{dropped:,.0f} old items dropped from history"
    if turn.was_cut_in:
        yield "trouble", "cut_in", turn.first_audio_ms or 0, over_at, "cut in before the caller had finished"
    elif turn.outcome == "interrupted":
        yield "trouble", "interrupted", over_at, over_at, "interrupted"
    elif turn.outcome == "failed":
        failed_at = next((span.start_ms for span in turn.spans if span.name == "apology"), over_at)
        yield "trouble", "failed", failed_at, failed_at, f"failed: {turn.error or 'no reason was recorded'}"
