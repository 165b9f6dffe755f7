"""Collects what happens during a turn, in the event loop's seconds."""

import time
from dataclasses import dataclass, field

Notes = dict[str, str | int | float | bool]


@dataclass(eq=False)
class Span:
    name: str
    start: float
    end: float | None = None  # none while it runs
    discarded: bool = False
    notes: Notes = field(default_factory=dict)


@dataclass(eq=False)
class Timeline:
    origin: float  # the last sample of the user's speech, or the moment of a request
    spans: list[Span] = field(default_factory=list)
    notes: Notes = field(default_factory=dict)
    first_audio: float | None = None
    error: str | None = None
    began_at: float = field(default_factory=time.time)

    def add(self, name: str, start: float, end: float | None = None) -> Span:
        self.spans.append(span := Span(name, start, end))
        return span

    def count(self, name: str, amount: float = 1) -> None:
        so_far = self.notes.get(name, 0)
        assert not isinstance(so_far, str)
        self.notes[name] = round(so_far + amount, 1)

    def adopt(self, other: "Timeline") -> None:
        """Take in the work that was done for this turn's reply."""
        self.spans += other.spans
        self.notes |= other.notes
        self.first_audio = other.first_audio
        self.error = other.error or self.error
