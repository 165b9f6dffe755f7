"""A typed view of a record, in which whatever is missing or of the wrong type is simply absent."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from antiphon.trace.budget import overruns
from antiphon.trace.graph import HANDOVER_MS, Step, in_series, stages_of, steps_to, time_taken
from antiphon.trace.record import Record
from antiphon.trace.spans import Ms, Stretch, TracedSpan, dead_air, is_number
from antiphon_app.report.reading import Warn, parse, read_lines, trace_files

STAGE_ORDER = (
    "endpoint",
    "queue",
    "asr",
    "first_text",
    "llm",
    "chunk",
    "tool",
    "tts",
    "",
    "network",
    "playout",
)
CUT_IN_MS = 1000  # of a reply, for records from before the call marked cut-ins itself

_PLACES = {name: place for place, name in enumerate(STAGE_ORDER)}


def in_order(stages: Iterable[str]) -> list[str]:
    """As a turn goes through them, with any that this release does not know after the TTS."""
    return sorted(stages, key=lambda name: _PLACES.get(name, _PLACES[""]))


class Endpoint(msgspec.Struct, gc=False):
    wait_ms: Ms | None = None
    why: str | None = None
    cut_in: bool | None = None


class RecordingPlace(msgspec.Struct, gc=False):
    file: str
    zero_ms: Ms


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
    end_ms: Ms | None = None
    transcript: str | None = None
    reply: str | None = None
    ignored: list[str] | None = None
    error: str | None = None
    endpoint: Endpoint | None = None
    metrics: dict[str, Any] = {}
    setup: dict[str, Any] = {}
    recording: RecordingPlace | None = None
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
    def silence_ms(self) -> float | None:
        """What the endpointer asked for."""
        return self.endpoint.wait_ms if self.endpoint else None

    @property
    def was_interrupted_before_heard(self) -> bool:
        return self.outcome == "interrupted" and self.first_audio_ms is None and self.was_waited_for

    @property
    def was_cut_in(self) -> bool:
        """Whether its reply was heard before the caller had finished."""
        if self.first_audio_ms is None or self.outcome != "interrupted":
            return False
        if self.endpoint and self.endpoint.cut_in is not None:
            return self.endpoint.cut_in
        played = [span.last_ms - span.start_ms for span in self.spans if span.name == "playback"]
        return self.source == "voice" and 0 < sum(played) < CUT_IN_MS

    @property
    def dead_air(self) -> list[Stretch]:
        return dead_air(self.spans, self.first_audio_ms, self.end_ms)

    @property
    def dead_air_ms(self) -> float:
        if is_number(recorded := self.metrics.get("dead_air_ms")):
            return max(recorded, 0)
        return sum(end - start for start, end in self.dead_air)

    @property
    def tools(self) -> list[str]:
        return [str(span.notes.get("name", "tool")) for span in self.spans if span.name == "tool"]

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
        return time_taken(self.stages, self.spans, self.silence_ms)

    def overruns(self, budget: Mapping[str, float]) -> dict[str, float]:
        return overruns(self.stages, self.taken(), budget)

    def steps(self) -> list[Step]:
        """Its work, in a graph whose critical path is its stages."""
        speculates = self.setting("turn", "speculate") is not False
        steps = steps_to(sum(self.stages.values()), self.spans, self.silence_ms, speculates)
        found = stages_of(steps, self.stages)
        if len(steps) > 1 and all(
            abs(ms - self.stages.get(stage, 0)) <= HANDOVER_MS for stage, ms in found.items()
        ):
            return steps
        return in_series({stage: self.stages[stage] for stage in in_order(self.stages)})


_decode = msgspec.json.Decoder(TracedTurn).decode


def read_turns(path: Path, warn: Warn) -> Iterator[TracedTurn]:
    """The same turns as `read_records`, several times faster."""
    for file in trace_files(path):
        for number, line in read_lines(file):
            if turn := parse_turn(line, file, number, warn):
                yield turn


def parse_turn(line: bytes, file: Path, number: int, warn: Warn) -> TracedTurn | None:
    try:
        return _decode(line)
    except (ValueError, RecursionError):
        return as_turn(record) if (record := parse(line, file, number, warn)) else None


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
    struct = next((each for each in (kind, *get_args(kind)) if each in _STRUCTS), None)
    if struct is None or not isinstance(value, dict):
        return None
    parts = [(field, _valid_part(value.get(field.name), field.type)) for field in _FIELDS[struct]]
    if struct is not TracedTurn and any(field.required and part is None for field, part in parts):
        return None
    return struct(**{field.name: part for field, part in parts if field.required or part is not None})


_STRUCTS = (TracedTurn, TracedSpan, Endpoint, RecordingPlace)
_FIELDS = {struct: msgspec.structs.fields(struct) for struct in _STRUCTS}
