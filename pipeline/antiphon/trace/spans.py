"""A span as a record holds it: in milliseconds from the turn's zero."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeGuard

import msgspec

Ms = Annotated[float, msgspec.Meta(gt=-1e15, lt=1e15)]
Stretch = tuple[float, float]

DEAD_AIR_MS = 1000  # a shorter silence passes for a breath
SOUNDS = ("playback", "filler", "apology", "ignored")


def is_number(value: object) -> TypeGuard[float]:
    """Neither a boolean, nor too large to be a measurement."""
    return (isinstance(value, float) or type(value) is int) and -1e15 < value < 1e15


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


def dead_air(
    spans: Iterable[TracedSpan], first_audio_ms: float | None, end_ms: float | None
) -> list[Stretch]:
    """The long silences in a reply that had begun, including one that the caller gave up on."""
    if first_audio_ms is None:
        return []
    sounds, is_owed = [], False
    for span in spans:
        if span.name in SOUNDS:
            sounds.append((span.start_ms, span.last_ms))
        elif span.name in ("tool", "llm", "tts"):
            is_owed |= span.is_unfinished and not span.discarded
    if is_owed and end_ms is not None:
        sounds.append((end_ms, end_ms))
    gaps, quiet_from = [], first_audio_ms
    for start, end in sorted(sounds):
        if start - quiet_from >= DEAD_AIR_MS:
            gaps.append((quiet_from, start))
        quiet_from = max(quiet_from, end)
    return gaps
