"""A language's way of saying things is a list of patterns, each with what a match is said as."""

import re
from collections.abc import Callable, Iterable

Said = str | Callable[[re.Match[str]], str]
"""What a match is said as: a template or a function."""
Reading = tuple[re.Pattern[str], Said]


def any_of(names: Iterable[str]) -> str:
    return "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))


def compiled(*readings: tuple[str, Said]) -> tuple[Reading, ...]:
    return tuple((re.compile(pattern), said) for pattern, said in readings)
