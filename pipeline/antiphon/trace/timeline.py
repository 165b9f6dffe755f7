"""Collects what happens during a turn, in the event loop's seconds."""

from dataclasses import dataclass, field

from antiphon.notes import Notes, add_to


@dataclass(eq=False)
class Span:
    name: str
    start: float
    end: float | None = None  # none while it runs
    discarded: bool = False
    notes: Notes = field(default_factory=dict)
    marks: list[float] = field(default_factory=list)

    def finish_within(self, whole: "Span", now: float) -> None:
        """End this first part of `whole`, which takes the blame for all its queueing so far."""
        self.end = now
        if "queued_ms" in whole.notes:
            self.notes["queued_ms"] = whole.notes["queued_ms"]


@dataclass(eq=False)
class Timeline:
    origin: float  # when the last sample of the user's speech, or their request, reached the server
    spans: list[Span] = field(default_factory=list)
    notes: Notes = field(default_factory=dict)
    first_audio: float | None = None  # at the caller's loudspeaker
    network_s: float | None = None  # one way, when first audio was sent
    closed_at: float | None = None
    error: str | None = None
    ignored: list[str] = field(default_factory=list)  # the words of each sound that did not interrupt
    pauses: dict[str, object] | None = None  # what had been learned of the caller's, when the turn closed

    def add(self, name: str, start: float, end: float | None = None) -> Span:
        self.spans.append(span := Span(name, start, end))
        return span

    def count(self, name: str, amount: float = 1) -> None:
        add_to(self.notes, name, amount)

    def keep_highest(self, name: str, value: float) -> None:
        self.notes[name] = round(max(value, float(self.notes.get(name, value))), 1)

    def keep_lowest(self, name: str, value: float) -> None:
        self.notes[name] = round(min(value, float(self.notes.get(name, value))), 1)

    def adopt(self, other: "Timeline") -> None:
        """Take in the work that was done for this turn's reply."""
        self.spans += other.spans
        self.notes |= other.notes
        self.first_audio, self.network_s = other.first_audio, other.network_s
        self.error = other.error or self.error
