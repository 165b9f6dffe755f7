"""The numbers and durations in English text, whether in digits or in words."""

import re

_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_ONES.split())} | {"oh": 0}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SPELLED = re.compile(
    rf"\b(?:({_TENS.replace(' ', '|')})(?:[ -]({'|'.join(_ONES.split()[1:10])}))?|({'|'.join(_VALUES)}))\b"
)
SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
_DURATION = re.compile(
    rf"(\d+(?:\.\d+)?|half an?|quarter of an|\ban?)( and a half)?"
    rf"[ -]({'|'.join(SECONDS_IN)})s?\b( and a half)?"
)


def in_digits(text: str) -> str:
    """In lower case, with each number up to ninety-nine in digits."""
    return _SPELLED.sub(
        lambda found: str(sum(_VALUES[word] for word in found.groups() if word)), text.lower()
    )


def seconds_in(text: str) -> float | None:
    """The length of the one duration that `text` names, such as "an hour and 10 minutes"."""
    text, total, last_unit = in_digits(text), 0.0, None
    if re.search(r"hundred|thousand|quarters", text):
        return None
    for amount, half, unit, later_half in _DURATION.findall(text):
        if last_unit and SECONDS_IN[unit] >= SECONDS_IN[last_unit]:
            return None
        count = {"h": 0.5, "q": 0.25, "a": 1.0}.get(amount[0]) or float(amount)
        total, last_unit = total + (count + 0.5 * bool(half or later_half)) * SECONDS_IN[unit], unit
    return total or None
