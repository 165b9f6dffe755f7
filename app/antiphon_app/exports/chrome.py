"""Chrome trace JSON, which Perfetto opens: a process for each call, and a track for each kind of span."""

import io
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from antiphon.trace.spans import TracedSpan
from antiphon_app.output_files import replacing
from antiphon_app.report.turns import TracedTurn

Event = dict[str, object]


def write_chrome_trace(turns: Iterable[TracedTurn], target: Path) -> None:
    calls: dict[str, _Call] = {}
    with replacing(target, "file") as raw, io.TextIOWrapper(raw, "ascii", newline="\n") as file:
        file.write('{"displayTimeUnit": "ms", "traceEvents": [')
        separators = itertools.chain(["\n"], itertools.repeat(",\n"))
        for turn in turns:
            call = calls.setdefault(turn.call_id, _Call(len(calls) + 1))
            file.writelines(next(separators) + json.dumps(event) for event in call.events(turn))
        file.write("\n]}\n")


class _Call:
    def __init__(self, number: int) -> None:
        self._number = number
        self._tracks: dict[tuple[str, int], int] = {}
        self._busy_until: dict[int, int] = {}

    def events(self, turn: TracedTurn) -> Iterator[Event]:
        if not self._tracks:
            yield {"ph": "M", "pid": self._number, "name": "process_name", "args": {"name": turn.call_id}}
        start, end = turn.extent_ms
        after_the_last = max(self._busy_until.values(), default=0) + round((1000 - start) * 1000)
        zero = round(moment.timestamp() * 1e6) if (moment := turn.moment) else after_the_last
        said = {"transcript": turn.transcript, "reply": turn.reply, "error": turn.error}
        facts = {"outcome": turn.outcome, **said, "metrics": turn.metrics}
        yield from self._slice("turn", TracedSpan(f"turn {turn.turn}", start, end, notes=facts), zero)
        if turn.first_audio_ms is not None:
            wait = TracedSpan("first audio", 0, turn.first_audio_ms, notes=turn.stages)
            yield from self._slice("first audio", wait, zero)
        for span in sorted(turn.spans, key=lambda span: span.start_ms):
            yield from self._slice(span.name, span, zero)

    def _slice(self, kind: str, span: TracedSpan, zero: int) -> Iterator[Event]:
        start, end = (zero + round(ms * 1000) for ms in (span.start_ms, span.last_ms))
        # Slices on one track must not cross, so those that overlap get a track each.
        for lane in itertools.count():
            track = self._tracks.setdefault((kind, lane), len(self._tracks) + 1)
            if self._busy_until.get(track, start) <= start:
                break
        place = {"pid": self._number, "tid": self._number * 1000 + track}
        if track not in self._busy_until:
            yield {"ph": "M", **place, "name": "thread_name", "args": {"name": kind}}
        self._busy_until[track] = end
        name = f"{span.name} (discarded)" if span.discarded else span.name
        yield {"ph": "X", **place, "name": name, "ts": start, "dur": end - start, "args": span.notes}
