"""Chooses the turns that a report is about."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from antiphon.errors import ConfigError
from antiphon.trace.budget import over_budget
from antiphon_app.report.turns import TracedTurn

ENGINES = ("asr", "llm", "tts")
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@dataclass(frozen=True)
class Filter:
    call: str | None = None
    outcomes: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    model: str | None = None
    slower_than: float | None = None
    overrunning: Mapping[str, float] | None = None  # a budget

    def accepts(self, turn: TracedTurn) -> bool:
        return (
            (self.call is None or _is_call(turn, self.call))
            and (not self.outcomes or turn.outcome in self.outcomes)
            and (self.slower_than is None or (turn.first_audio_ms or 0) > self.slower_than)
            and (self.model is None or _uses(turn, self.model))
            and (self.overrunning is None or bool(over_budget(turn.overruns(self.overrunning))))
            and ((self.since is None and self.until is None) or self._is_in_period(turn.moment))
        )

    def _is_in_period(self, moment: datetime | None) -> bool:
        return moment is not None and (self.since or moment) <= moment <= (self.until or moment)


def parse_moment(option: str, text: str | None) -> datetime | None:
    """A time ago, or a date and time, which is local unless it says otherwise."""
    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"(\d+\.?\d*) ?([smhdw])", text.strip()):
            return datetime.now(UTC) - timedelta(seconds=float(ago[1]) * SECONDS[ago[2]])
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError, OSError):
        raise ConfigError(f"{option} {text!r} is not a time; write 30m, 2h, 7d or 2025-06-01T14:00") from None


def find_turn(turns: Iterable[TracedTurn], name: str) -> TracedTurn:
    """By `slowest`, `last`, or an id, whose call may be shortened or left out."""
    orders: dict[str, Callable[[TracedTurn], float]] = {
        "slowest": lambda turn: turn.first_audio_ms or 0,
        "last": lambda turn: moment.timestamp() if (moment := turn.moment) else 0,
    }
    found = None
    if order := orders.get(name):
        for turn in turns:
            found = turn if found is None or order(turn) >= order(found) else found
    else:
        call, _, number = name.rpartition("-")
        is_ambiguous = False
        for turn in turns:
            if turn.id == name:
                return turn
            if str(turn.turn) == number and _is_call(turn, call):
                is_ambiguous, found = found is not None, turn
        if found and is_ambiguous:
            raise ConfigError(f"--turn {name!r} fits several calls; write more of it, such as {found.id!r}")
    if found is None:
        raise ConfigError(f"there is no turn {name!r}; --turn takes CALL_ID-TURN, slowest or last")
    return found


def _is_call(turn: TracedTurn, start: str) -> bool:
    return turn.call_id.startswith(start) or turn.call_id.partition("_")[2].startswith(start)


def _uses(turn: TracedTurn, name: str) -> bool:
    names = [turn.setting(stage, key) or "" for stage in ENGINES for key in ("engine", "model", "device")]
    return any(name.lower() in str(each).lower() for each in names)
