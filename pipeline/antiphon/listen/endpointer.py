"""Decides how long a pause must last before the turn is taken to be over.

Each piece of evidence moves the log-odds that the speaker will go on. Pauses within a turn thin out
roughly exponentially with their length, so the wait that balances delay against cut-ins is linear in those
log-odds. benchmarks/endpointing.py fits the weights.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from antiphon.dialog.words import Phrases, Words, beyond, tokens
from antiphon.settings import TurnSettings

WEIGHTS = {
    "voice": 0.22,
    "question": -0.61,
    "trailing word": 3.32,
    "unfinished number": 3.24,
    "introduction": 2.85,
    "greeting": 1.08,
    "acknowledgement": 1.67,
}
SECONDS_PER_LOG_ODDS = 0.4
NEUTRAL_WAIT_S = 0.75  # with no evidence either way, at the default eagerness
USUAL_SCORE = 0.75  # from the end-of-turn model; above it the wait shrinks, below it the wait grows
WHOLE_NUMBER = 10  # digits in a phone number
NAME_WORDS = 2

_YEAR = re.compile(r"(19|20)\d\d")
_AMOUNT = re.compile(r"([$€£¥]\s?[\d,.]+|\d[.:,]\d+|\d ?[+*/×x] ?\d+|\d\s?[%°])\W*$")


@dataclass(frozen=True)
class Wait:
    seconds: float
    why: str


@dataclass(frozen=True)
class Endpointer:
    settings: TurnSettings
    words: Words

    def wait(self, text: str | None, score: float | None, asked: bool = False) -> Wait:
        """`score` is the end-of-turn model's; `asked` says that the assistant has just asked a question."""
        floor, ceiling = self.settings.min_wait_ms / 1000, self.settings.max_wait_ms / 1000
        if text is None:
            return Wait(ceiling, "no transcript yet")
        shifts = {cue: WEIGHTS[cue] * size for cue, size in evidence(text, score, asked, self.words).items()}
        patience = 4 ** (0.5 - self.settings.eagerness)
        seconds = patience * (NEUTRAL_WAIT_S + SECONDS_PER_LOG_ODDS * sum(shifts.values()))
        why = ", ".join(
            f"{cue} {patience * SECONDS_PER_LOG_ODDS * shift:+.2f} s" for cue, shift in shifts.items()
        )
        return Wait(min(max(seconds, floor), ceiling), why or "silence")


def evidence(text: str, score: float | None, asked: bool, words: Words) -> dict[str, float]:
    cues = dict.fromkeys(_cues_in(text, asked, words), 1.0)
    if text and score is not None:
        cues["voice"] = _log_odds(USUAL_SCORE) - _log_odds(score)
    return cues


@lru_cache(64)  # asked again at every frame of a pause
def _cues_in(text: str, asked: bool, words: Words) -> tuple[str, ...]:
    said, ending = tokens(text), text.rstrip("\"'”’) ")
    if not said:
        return ()
    if _is_unfinished_number(said, text, words):
        return ("unfinished number",)
    if ending.endswith(("?", "？")):
        return ("question",)
    if ending.endswith(("...", "…", "-", "—")) or _ends_with(said, words.unfinished):
        return ("trailing word",)
    if any(
        _ends_with(said[: max(0, len(said) - name)], words.introductions) for name in range(NAME_WORDS + 1)
    ):
        return ("introduction",)
    if not beyond(said, words.greetings):
        return ("greeting",)
    if not asked and not beyond(said, words.acknowledgements | words.answers):
        return ("acknowledgement",)
    return ()


def _is_unfinished_number(said: tuple[str, ...], text: str, words: Words) -> bool:
    """Whether the text ends in digits that are being dictated, rather than in an amount, a year or a sum."""
    groups: list[str] = []
    for token in reversed(said):
        if not (token.isdigit() or (token,) in words.digits):
            break
        groups.append(token if token.isdigit() else "0")
    is_year = len(groups) == 1 and _YEAR.fullmatch(groups[0])
    if len(said) > len(groups) and (is_year or text.endswith("?")):
        return False
    fewest = 2 if len(groups) > 1 else 3
    return fewest <= len("".join(groups)) < WHOLE_NUMBER and not _AMOUNT.search(text)


def _ends_with(said: tuple[str, ...], known: Phrases) -> bool:
    return any(said[-len(phrase) :] == phrase for phrase in known)


def _log_odds(probability: float) -> float:
    probability = min(max(probability, 0.02), 0.98)
    return math.log(probability / (1 - probability))
