"""A typed view of a record, in which whatever is missing or of the wrong type is simply absent."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from antiphon.trace.record import Record
from antiphon.trace.what_if import STAGE_OF_SPAN, is_number
from antiphon_app.report.reading import Warn, parse, read_lines, trace_files

Ms = Annotated[float, msgspec.Meta(gt=-1e15, lt=1e15)]


class TracedSpan(msgspec.Struct, gc=False):
    name: str
    start_ms: Ms
    end_ms: Ms | None = None
    discarded: bool = False
    notes: dict[str, Any] = {}

    @property
    def last_ms(self) -> float:
        """The last moment at which it is known to have run."""
        return self.start_ms if self.end_ms is None else max(self.start_ms, self.end_ms)

    @property
    def is_unfinished(self) -> bool:
        return self.end_ms is None or bool(self.notes.get("unfinished"))


class Endpoint(msgspec.Struct, gc=False):
    wait_ms: Ms | None = None
    why: str | None = None


class TracedTurn(msgspec.Struct, gc=False):
    version: Literal[1]
    call_id: str
    turn: int
    outcome: str
    first_audio_ms: Ms | None
    stages: dict[str, Ms]
    time: str | None = None
    source: str | None = None
    first_audio_source: str | None = None
    transcript: str | None = None
    reply: str | None = None
    ignored: list[str] | None = None
    error: str | None = None
    endpoint: Endpoint | None = None
    metrics: dict[str, Any] = {}
    setup: dict[str, Any] = {}
    spans: list[TracedSpan] = []

    @property
    def id(self) -> str:
        return f"{self.call_id}-{self.turn}"

    @property
    def moment(self) -> datetime | None:
        try:
            moment = datetime.fromisoformat(self.time or "")
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC) if 1970 < moment.year < 2200 else None

    @property
    def extent_ms(self) -> tuple[float, float]:
        times = [0, self.first_audio_ms or 0, *(ms for s in self.spans for ms in (s.start_ms, s.last_ms))]
        return min(times), max(times)

    @property
    def was_waited_for(self) -> bool:
        """False where the assistant spoke first, which would flatter a summary of waits."""
        return self.source not in ("greeting", "tool", "timeout", "say")

    @property
    def ran_dry(self) -> bool:
        return bool(self.metrics.get("underruns") or self.metrics.get("client_underruns"))

    def metric(self, name: str) -> float:
        """Zero when it was not recorded."""
        return value if is_number(value := self.metrics.get(name)) else 0

    def noted(self, note: str, *names: str) -> float:
        """The largest value of a note on the spans with these names."""
        notes = [span.notes.get(note) for span in self.spans if span.name in names and not span.discarded]
        return max(filter(is_number, notes), default=0)

    def setting(self, section: str, key: str) -> object:
        return values.get(key) if isinstance(values := self.setup.get(section), dict) else None

    def taken(self) -> dict[str, float]:
        """How long each stage ran, whether or not the reply was waiting for it."""
        spans = {
            span.name: span.end_ms - span.start_ms
            for span in self.spans
            if span.name in STAGE_OF_SPAN and span.end_ms is not None and not span.discarded
        }
        if self.endpoint and self.endpoint.wait_ms is not None:
            spans["endpoint"] = self.endpoint.wait_ms  # its span also waits for the transcript
        if "uplink" in spans or "downlink" in spans:
            spans["network"] = spans.get("uplink", 0) + spans.get("downlink", 0)
        return {stage: spans.get(stage, waited) for stage, waited in self.stages.items()}

    def as_record(self) -> Record:
        record: Record = msgspec.to_builtins(self)
        return record


_decode = msgspec.json.Decoder(TracedTurn).decode


def read_turns(path: Path, warn: Warn) -> Iterator[TracedTurn]:
    """The same turns as `read_records`, several times faster."""
    for file in trace_files(path):
        for number, line in read_lines(file):
            try:
                yield _decode(line)
            except (ValueError, RecursionError):
                if record := parse(line, file, number, warn):
                    yield as_turn(record)


def as_turn(record: Record) -> TracedTurn:
    stages = {stage: float(ms) for stage, ms in record["stages"].items()}
    turn = _valid_part(record | {"version": 1, "turn": int(record["turn"]), "stages": stages}, TracedTurn)
    assert isinstance(turn, TracedTurn)
    return turn


def _valid_part(value: object, kind: Any) -> object:
    try:
        # A record that has not been through a file may hold NumPy's floats.
        return msgspec.convert(float(value) if isinstance(value, float) else value, kind)
    except msgspec.ValidationError:
        pass
    if get_origin(kind) is list and isinstance(value, list):
        return [part for item in value if (part := _valid_part(item, get_args(kind)[0]))]
    struct = next(
        (each for each in (kind, *get_args(kind)) if each in (TracedTurn, TracedSpan, Endpoint)), None
    )
    if struct is None or not isinstance(value, dict):
        return None
    parts = [(field, _valid_part(value.get(field.name), field.type)) for field in _FIELDS[struct]]
    if struct is TracedSpan and any(field.required and part is None for field, part in parts):
        return None
    return struct(**{field.name: part for field, part in parts if field.required or part is not None})


_FIELDS = {struct: msgspec.structs.fields(struct) for struct in (TracedTurn, TracedSpan, Endpoint)}
