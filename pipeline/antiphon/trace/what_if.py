"""Predicts a turn's stages under a change, by running its steps again with other times."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from antiphon.trace.graph import Step

# A model that is quicker to its first token is quicker to the rest.
SCALED_WITH = {"chunk": "llm"}


@dataclass(frozen=True)
class Scale:
    factor: float  # of the time taken: 0.5 is twice as fast


@dataclass(frozen=True)
class SetTo:
    ms: float


Change = Mapping[str, Scale | SetTo]


def changed_steps(steps: Sequence[Step], change: Change) -> list[Step]:
    """`first_text` is `llm` and `chunk` together, and `endpoint` is the silence that ends the turn."""
    taken, counts, hows = (
        work_by_stage(steps),
        Counter(step.stage for step in steps if not step.is_fixed),
        dict(change),
    )
    if both := hows.pop("first_text", None):
        total = taken.get("llm", 0) + taken.get("chunk", 0)
        hows.setdefault("llm", Scale(both.ms / total) if isinstance(both, SetTo) and total else both)
    for follower, leader in SCALED_WITH.items():
        if isinstance(hows.get(leader), Scale):
            hows.setdefault(follower, hows[leader])

    def ms_of(step: Step) -> float:
        how = None if step.is_fixed else hows.get(step.stage)
        if isinstance(how, SetTo):  # shared among the stage's steps
            return how.ms * (step.ms / taken[step.stage] if taken[step.stage] else 1 / counts[step.stage])
        return step.ms * how.factor if how else step.ms

    return [step._replace(ms=ms_of(step)) for step in steps]


def work_by_stage(steps: Sequence[Step]) -> dict[str, float]:
    """The work that a change applies to, hidden or not."""
    taken: dict[str, float] = {}
    for step in steps:
        if not step.is_fixed:
            taken[step.stage] = taken.get(step.stage, 0) + step.ms
    return taken
