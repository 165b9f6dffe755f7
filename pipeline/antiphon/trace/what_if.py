"""Predicts a turn's stages under a change, by running its recorded spans again in their order of waiting."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

from antiphon.trace.record import Record

# The spans that first audio can wait for, each after those that it waits for, and the stage that it is.
STAGE_OF_SPAN = {
    "uplink": "network",
    "pause": "endpoint",
    "turn_model": "endpoint",
    "asr": "asr",
    "endpoint": "endpoint",
    "llm": "llm",
    "chunk": "chunk",
    "tts": "tts",
    "downlink": "network",
    "playout": "playout",
}
WAITS_FOR = {
    "pause": ("uplink",),
    "turn_model": ("pause", "uplink"),
    "asr": ("pause", "endpoint", "uplink"),
    "silence": ("uplink",),
    "endpoint": ("asr", "turn_model", "silence", "pause", "uplink"),
    "llm": ("asr", "uplink"),
    "chunk": ("llm",),
    "tts": ("chunk", "llm"),
    "downlink": ("tts", "endpoint"),
    "playout": ("downlink", "tts", "endpoint"),
}
FIXED = ("pause", "turn_model", "endpoint")  # changing `endpoint` changes only the silence
NEVER_HIDDEN = ("queue", "network", "playout")
ROUNDING_MS = 0.2
HANDOVER_MS = 5  # work that starts this soon after another ends was started by it


@dataclass(frozen=True)
class Scale:
    factor: float  # of the time taken: 0.5 is twice as fast


@dataclass(frozen=True)
class SetTo:
    ms: float


Change = Mapping[str, Scale | SetTo]


@dataclass(frozen=True)
class Step:
    stage: str
    after: tuple[str, ...]
    queued: float
    work: float


def is_number(value: object) -> TypeGuard[float]:
    """Neither a boolean, nor too large to be a measurement."""
    return (isinstance(value, float) or type(value) is int) and -1e15 < value < 1e15


def predict(record: Record, change: Change) -> dict[str, float]:
    """The new stages, which sum to the new first audio.

    A model that is quicker to its first token is quicker to the rest, so scaling `llm` scales `chunk` too.
    `first_text` is the two together, and `endpoint` is the silence that the endpointer waits for.
    A stage without spans is taken to hide nothing.
    """
    recorded: dict[str, float] = record["stages"]
    steps = _steps(record) if recorded else {}
    before = _critical_path(steps)
    change = _by_stage(change, _taken(steps) if steps else recorded)
    queue_factor, queued = 1.0, recorded.get("queue", 0)
    if before.get("queue", 0) < 1:
        before.pop("queue", None)
    elif "queue" in change:  # the gaps between spans also hold any stage that is not known here
        queue_factor += (_apply(change["queue"], queued) - queued) / before["queue"]
    after = _critical_path(_changed(steps, change, queue_factor))
    stages = dict(recorded)
    for stage in recorded.keys() - before.keys():
        if stage in change and (recorded[stage] or stage in NEVER_HIDDEN):
            stages[stage] = _apply(change[stage], recorded[stage])
    for stage in before:
        if moved := round(after[stage] - before[stage], 1):
            stages[stage] = round(stages.get(stage, 0) + moved, 1)
    # Where the record charged a wait to another stage than the spans do, the saving comes out of that one.
    owed = -sum(min(ms, 0) for ms in stages.values())
    for stage in sorted(stages, key=lambda stage: before.get(stage, 0) - recorded.get(stage, 0)):
        paid = min(owed, stages[stage]) if stages[stage] > 0 else stages[stage]
        stages[stage], owed = round(stages[stage] - paid, 3), owed - max(paid, 0)
    return stages


def _steps(record: Record) -> dict[str, Step]:
    """The spans that led to first audio, each after those that it waited for."""
    spans, waits = _chain(record), dict(WAITS_FOR)
    if "playout" not in spans:
        return {}
    if gate := spans.get("endpoint"):
        # The gate's span is split into the silence that was asked for, and the moment it took to notice.
        opened, wait = gate["end_ms"], _get(record, "endpoint", "wait_ms")
        ends = [spans[name]["end_ms"] for name in ("pause", "asr", "turn_model") if name in spans]
        evidence = max((end for end in ends if end <= opened + ROUNDING_MS), default=0)
        silence = min(opened, gate["start_ms"] + wait) if is_number(wait) else opened
        if record.get("source") not in ("commit", "request"):
            spans["silence"] = {"start_ms": gate["start_ms"], "end_ms": silence}
        spans["endpoint"] = {"start_ms": min(max(silence, evidence), opened), "end_ms": opened}
        if _get(record, "setup", "turn", "speculate") is False or opened > max([0, *ends]) + HANDOVER_MS:
            waits["llm"] += ("endpoint",)  # dropped below, if it started before the gate opened
    steps: dict[str, Step] = {}

    def add(name: str, waiting: tuple[str, ...]) -> None:
        start, end = max(spans[name]["start_ms"], 0), max(spans[name]["end_ms"], 0)
        candidates = [other for other in waits.get(name, ()) if other in spans and other not in waiting]
        after = tuple(other for other in candidates if spans[other]["end_ms"] <= start + ROUNDING_MS)
        for other in after:
            if other not in steps:
                add(other, (*waiting, name))
        ready = max([0, *(spans[other]["end_ms"] for other in after)])
        queued = _get(spans[name], "notes", "queued_ms")
        work = end - start - (min(queued, end - start) if is_number(queued) else 0)
        steps[name] = Step(STAGE_OF_SPAN.get(name, "endpoint"), after, end - ready - work, work)

    add("playout", ())
    return steps


def _chain(record: Record) -> dict[str, dict[str, Any]]:
    """Of each kind of span, the last that finished before first audio and was not thrown away."""
    spans, heard = record.get("spans"), sum(record["stages"].values()) + 1
    usable = [
        span
        for span in (spans if isinstance(spans, list) else ())
        if isinstance(span, dict)
        and str(span.get("name")) in STAGE_OF_SPAN
        and not span.get("discarded")
        and not _get(span, "notes", "unfinished")
        and is_number(span.get("start_ms"))
        and is_number(span.get("end_ms"))
        and span["start_ms"] <= span["end_ms"] <= heard
    ]
    return {span["name"]: span for span in sorted(usable, key=lambda span: span["end_ms"])}


def _taken(steps: Mapping[str, Step]) -> dict[str, float]:
    """The work that a change applies to."""
    taken: dict[str, float] = {}
    for name, step in steps.items():
        if name not in FIXED:
            taken[step.stage] = taken.get(step.stage, 0) + step.work
    return taken


def _by_stage(change: Change, taken: Mapping[str, float]) -> Change:
    """Spells out the changes that cover two stages."""
    stages = dict(change)
    if both := stages.pop("first_text", None):
        total = taken.get("llm", 0) + taken.get("chunk", 0)
        stages.setdefault("llm", Scale(_apply(both, total) / total) if total else both)
    if isinstance(stages.get("llm"), Scale):
        stages.setdefault("chunk", stages["llm"])
    return stages


def _changed(steps: Mapping[str, Step], change: Change, queue_factor: float) -> dict[str, Step]:
    taken, changed = _taken(steps), {}
    for name, step in steps.items():
        work = step.work
        if name not in FIXED and (how := change.get(step.stage)):
            total, parts = taken[step.stage], 2 if step.stage == "network" else 1
            work = _apply(how, total) * (work / total if total else 1 / parts)
        changed[name] = replace(step, work=work, queued=step.queued * queue_factor)
    return changed


def _critical_path(steps: Mapping[str, Step]) -> dict[str, float]:
    """Every stage that has a step, with what it is charged."""
    ends: dict[str, float] = {}
    for name, step in steps.items():
        ends[name] = max([0, *(ends[other] for other in step.after)]) + step.queued + step.work
    stages = {stage: 0.0 for step in steps.values() for stage in (step.stage, "queue")}
    last = steps.get("playout")
    while last:
        stages[last.stage] += last.work
        stages["queue"] += last.queued
        last = steps[max(last.after, key=ends.__getitem__)] if last.after else None
    return stages


def _apply(how: Scale | SetTo, ms: float) -> float:
    return ms * how.factor if isinstance(how, Scale) else how.ms


def _get(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
