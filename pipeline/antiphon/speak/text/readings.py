"""A language's way of saying things is a list of patterns, each with what a match is said as."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

Said = str | Callable[[re.Match[str]], str]
"""What a match is said as: a template or a function."""


class Reading(NamedTuple):
    pattern: re.Pattern[str]
    said: Said
    cue: re.Pattern[str] | None = None  # the text before a match must end in this, in whichever chunk it is


def any_of(names: Iterable[str]) -> str:
    return "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))


def compiled(*readings: tuple[str, Said]) -> tuple[Reading, ...]:
    return tuple(Reading(re.compile(pattern), said) for pattern, said in readings)


def cued(cue: str, pattern: str, said: Said) -> Reading:
    return Reading(re.compile(pattern), said, re.compile(rf"{cue}\Z"))
