"""What waits for what in a turn. Stages, blame, what-ifs and the waterfall all come from this one graph."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from antiphon.trace.spans import TracedSpan, is_number

STAGES = ("endpoint", "queue", "asr", "llm", "tool", "chunk", "tts", "network", "playout")

# Each span that first audio can wait for: its stage, and what it may have had to wait for itself.
# Of two that finish together, the first listed gets the blame.
GRAPH = {
    "uplink": ("network", ()),
    "pause": ("endpoint", ("uplink",)),
    "silence": ("endpoint", ("uplink",)),
    "asr": ("asr", ("pause", "endpoint", "uplink")),
    "endpoint": ("endpoint", ("silence", "asr", "uplink")),
    "llm": ("llm", ("tool", "asr", "endpoint", "pause", "uplink")),
    "generation": ("llm", ("tool", "asr", "endpoint", "pause", "uplink")),
    "tool": ("tool", ("generation", "endpoint")),
    "chunk": ("chunk", ("llm", "endpoint", "uplink")),
    "tts": ("tts", ("chunk", "llm")),
    "downlink": ("network", ("tts", "endpoint")),
    "playout": ("playout", ("downlink", "tts", "endpoint")),
}
FIXED = ("pause", "endpoint")  # to change the stage `endpoint` is to change only the silence
NEVER_HIDDEN = ("queue", "network", "playout")
_HIDEABLE = frozenset({"asr", "llm", "chunk", "tts", "tool"})
HANDOVER_MS = 5  # work that starts this soon after another ends was started by it


class Step(NamedTuple):
    """A piece of work, which starts when the steps that it comes `after` have ended."""

    stage: str
    after: tuple[int, ...]  # places in the list of steps, which are all earlier than its own
    ms: float
    is_fixed: bool = False
    tool: str | None = None


class Charge(NamedTuple):
    """A stretch of the wait, and what it is blamed on."""

    step: Step
    start_ms: float
    end_ms: float


def steps_to(
    first_audio_ms: float, spans: Iterable[TracedSpan], silence_ms: float | None, speculates: bool
) -> list[Step]:
    """The last step ends at first audio. `silence_ms` is what the endpointer asked for."""
    named: dict[str, list[TracedSpan]] = {}
    for span in spans:
        is_used = span.name in GRAPH and not (span.discarded or span.is_unfinished)
        if is_used and 0 <= span.last_ms <= first_audio_ms + 1:
            named.setdefault(span.name, []).append(span)
    is_gated = _split_gate(named, silence_ms) or not speculates
    steps: list[Step] = []
    places: dict[int, int | None] = {}  # by the span's identity; none while it is being added

    def add(span: TracedSpan) -> int:
        if (place := places.setdefault(id(span))) is not None:
            return place
        stage, waits_for = GRAPH[span.name]
        start, ready, after = max(span.start_ms, 0), 0.0, list[int]()
        for name in waits_for:
            if name == "endpoint" and ((stage == "llm" and not is_gated) or (stage == "chunk" and after)):
                continue  # it only happened to start later
            done = [
                one
                for one in named.get(name, ())
                if one.last_ms <= start and places.get(id(one), 0) is not None
            ]
            for other in done if name == "tool" else done[-1:]:
                after.append(add(other))
                ready = max(ready, other.last_ms)
        noted = span.notes.get("queued_ms")
        work = span.last_ms - start - (min(max(noted, 0), span.last_ms - start) if is_number(noted) else 0)
        if (queued := span.last_ms - work - ready) > 0.01:
            steps.append(Step("queue", tuple(after), queued))
            after = [len(steps) - 1]
        tool = str(span.notes.get("name", "")) if stage == "tool" else None
        steps.append(Step(stage, tuple(after), work, span.name in FIXED, tool))
        places[id(span)] = len(steps) - 1
        return len(steps) - 1

    for same in named.values():
        same.sort(key=lambda span: span.last_ms)
    if "playout" not in named:
        return [Step("queue", (), first_audio_ms)]
    last = add(named["playout"][-1])
    return steps if "downlink" in named else [*steps, Step("network", (last,), 0)]


def _split_gate(named: dict[str, list[TracedSpan]], silence_ms: float | None) -> bool:
    """Divides the endpointer's span into the silence that it asked for, and the moment that it took to act.

    Returns whether the turn ended well after the transcript, so that an LLM which started then had waited.
    """
    if "endpoint" not in named:
        return False
    gate = named["endpoint"][-1]
    words_at = max((asr.last_ms for asr in named.get("asr", ()) if asr.last_ms <= gate.last_ms), default=None)
    silence_ends = gate.last_ms if silence_ms is None else min(gate.last_ms, gate.start_ms + silence_ms)
    if silence_ends > gate.start_ms and "pause" in named:
        named["silence"] = [TracedSpan("silence", gate.start_ms, silence_ends)]
        named["endpoint"] = [TracedSpan("endpoint", max(silence_ends, words_at or 0), gate.last_ms)]
    return words_at is None or gate.last_ms > words_at + HANDOVER_MS


def in_series(stages: Mapping[str, float]) -> list[Step]:
    """For a record whose spans do not account for its stages. Nothing is taken to be hidden."""
    had = [(stage, ms) for stage, ms in stages.items() if ms or stage in NEVER_HIDDEN]
    return [Step(stage, (place - 1,) if place else (), ms) for place, (stage, ms) in enumerate(had)]


def critical_path(steps: Sequence[Step]) -> list[Charge]:
    """Walks back from first audio, always through the step that ended last."""
    ends: list[float] = []
    for step in steps:
        ends.append(max([ends[other] for other in step.after], default=0) + step.ms)
    path, place = [], len(steps) - 1
    while place >= 0:
        step = steps[place]
        path.append(Charge(step, ends[place] - step.ms, ends[place]))
        place = max(step.after, key=lambda other: round(ends[other], 3), default=-1)
    return path[::-1]


def stages_of(steps: Sequence[Step], names: Iterable[str]) -> dict[str, float]:
    """Milliseconds on the critical path, for each of `names` at least."""
    stages = dict.fromkeys(names, 0.0)
    for charge in critical_path(steps):
        if charge.step.ms:
            stages[charge.step.stage] = stages.get(charge.step.stage, 0) + charge.step.ms
    return {stage: round(ms, 1) for stage, ms in stages.items()}


def time_taken(
    stages: Mapping[str, float], spans: Iterable[TracedSpan], silence_ms: float | None
) -> dict[str, float]:
    """How long each stage ran, whether or not the reply was waiting for it."""
    heard_ms, work, tools_end = sum(stages.values()) + 1, {"endpoint": silence_ms or 0}, -1e15
    for span in spans:
        if (name := span.name) not in _HIDEABLE or span.discarded or (end := span.end_ms) is None:
            continue
        if name == "tool":  # they may run side by side, and a record has them in the order that they began
            work[name] = work.get(name, 0) + max(end - max(span.start_ms, tools_end), 0)
            tools_end = max(tools_end, end)
        elif end <= heard_ms:
            work[name] = work.get(name, 0) + end - span.start_ms
    return {stage: max(work.get(stage, 0), waited) for stage, waited in stages.items()}
