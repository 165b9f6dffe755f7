"""Whole calls: how each ended, and how much its caller had to put up with."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from antiphon.errors import AntiphonError
from antiphon.text_files import decode_text
from antiphon.trace.spans import Ms
from antiphon.trace.store import CALLS, CALLS_SUFFIX
from antiphon_app.report.reading import read_lines, trace_files
from antiphon_app.report.turns import TracedTurn

# Each as the wait that would annoy a caller as much. These are judgements, which only rank calls.
CUT_IN_MS, FAILURE_MS = 3000, 10_000


class CallEnd(msgspec.Struct, gc=False):
    call_id: str
    reason: str
    started: str | None = None
    seconds: Ms | None = None
    transport: str | None = None
    loss: Ms | None = None
    jitter_ms: Ms | None = None


@dataclass
class TracedCall:
    call_id: str
    time: str | None = None  # of its first turn
    transport: str | None = None
    turns: int = 0
    longest_wait_ms: float = 0
    cut_ins: int = 0
    dead_air_ms: float = 0
    failures: int = 0
    harm_ms: float = 0
    end: CallEnd | None = None  # none while it goes on, and for calls from before ends were recorded

    def add(self, turn: TracedTurn, budget: Mapping[str, float]) -> None:
        self.time = min(filter(None, (self.time, turn.time)), default=None)
        self.transport = self.transport or transport_of(turn)
        self.turns += 1
        self.longest_wait_ms = max(self.longest_wait_ms, _wait_ms(turn))
        self.cut_ins += turn.was_cut_in
        self.dead_air_ms += turn.dead_air_ms
        self.failures += turn.outcome == "failed"
        self.harm_ms += harm_ms(turn, budget)


def transport_of(turn: TracedTurn) -> str | None:
    return name if isinstance(name := turn.setup.get("transport"), str) else None


def harm_ms(turn: TracedTurn, budget: Mapping[str, float]) -> float:
    """The wait beyond the whole budget, with dead air, a cut-in and a failure added."""
    late_ms = max(_wait_ms(turn) - sum(budget.values()), 0)
    return late_ms + turn.dead_air_ms + CUT_IN_MS * turn.was_cut_in + FAILURE_MS * (turn.outcome == "failed")


def _wait_ms(turn: TracedTurn) -> float:
    return (turn.first_audio_ms or 0) if turn.was_waited_for else 0


def worst_first(turns: Iterable[TracedTurn], budget: Mapping[str, float], folder: Path) -> list[TracedCall]:
    calls: dict[str, TracedCall] = {}
    for turn in turns:
        calls.setdefault(turn.call_id, TracedCall(turn.call_id)).add(turn, budget)
    for end in read_ends(folder, calls).values():
        calls[end.call_id].end = end
    return sorted(calls.values(), key=lambda call: (call.harm_ms, call.longest_wait_ms), reverse=True)


def read_ends(folder: Path, call_ids: Collection[str]) -> dict[str, CallEnd]:
    """From the `calls` folder beside the traces, newest first, until all are found."""
    ends: dict[str, CallEnd] = {}
    with suppress(AntiphonError):  # there may be no such folder
        for file in reversed(trace_files(folder / CALLS, CALLS_SUFFIX)):
            for _, line in read_lines(file):
                if (end := parse_end(line)) and end.call_id in call_ids:
                    ends[end.call_id] = end
            if len(ends) == len(call_ids):
                break
    return ends


def parse_end(line: bytes) -> CallEnd | None:
    try:
        return msgspec.json.decode(line if line.isascii() else decode_text(line), type=CallEnd)
    except (ValueError, RecursionError):
        return None
