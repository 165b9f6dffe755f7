"""Decides how long a pause must last before the turn is taken to be over.

Each piece of evidence moves the log-odds that the speaker will go on. Pauses within a turn thin out
roughly exponentially with their length, so the wait that balances delay against cut-ins is linear in those
log-odds. benchmarks/endpointing.py fits the weights.
"""

import math
import re
from dataclasses import dataclass
from typing import Self

from antiphon.dialog.words import Phrases, Words, beyond, tokens
from antiphon.settings import TurnSettings

WEIGHTS = {
    "voice": 0.23,
    "question": -0.45,
    "trailing word": 3.51,
    "unfinished number": 3.31,
    "introduction": 2.87,
    "greeting": 0.5,
    "acknowledgement": 1.5,
    "fragment": 0.81,
}
SECONDS_PER_LOG_ODDS = 0.4
# Both at the default eagerness.
NEUTRAL_WAIT_S = 0.75  # with no evidence either way
SUREST_WAIT_S = 0.65  # about one speaker in twenty goes on within this, however finished they sounded
PATIENCE_RANGE = 4  # from the most eager to the least
USUAL_SCORE = 0.75  # from the end-of-turn model; above it the wait shrinks, below it the wait grows
WHOLE_NUMBER = 10  # digits in a phone number
NAME_WORDS = 2
FRAGMENT_WORDS = 2

_YEAR = re.compile(r"(19|20)\d\d")
_AMOUNT = re.compile(r"([$€£¥]\s?[\d,.]+|\d[.:,]\d+|\d ?[+*/×x] ?\d+|\d\s?[%°])\W*$")


@dataclass(frozen=True)
class Wait:
    seconds: float
    why: str


@dataclass(frozen=True)
class Endpointing:
    """The settings that the endpointer works by."""

    eagerness: float
    min_wait_s: float
    max_wait_s: float
    has_model: bool = False  # an end-of-turn model scores each pause

    @classmethod
    def of(cls, settings: TurnSettings, has_model: bool = False) -> Self:
        return cls(settings.eagerness, settings.min_wait_ms / 1000, settings.max_wait_ms / 1000, has_model)

    @property
    def shortest_wait_s(self) -> float:
        return max(self._patience * SUREST_WAIT_S, self.min_wait_s)

    def wait(self, text: str | None, score: float | None, asked: bool, words: Words) -> Wait:
        """`score` is the end-of-turn model's; `asked` says that the assistant has just asked a question."""
        if text is None:
            return Wait(self.max_wait_s, "no transcript yet")
        patience = self._patience
        shifts = {cue: WEIGHTS[cue] * size for cue, size in evidence(text, score, asked, words).items()}
        seconds = patience * (NEUTRAL_WAIT_S + SECONDS_PER_LOG_ODDS * sum(shifts.values()))
        why = ", ".join(
            f"{cue} {patience * SECONDS_PER_LOG_ODDS * shift:+.2f} s" for cue, shift in shifts.items()
        )
        return Wait(min(max(seconds, self.shortest_wait_s), self.max_wait_s), why or "silence")

    @property
    def _patience(self) -> float:
        return math.pow(PATIENCE_RANGE, 0.5 - self.eagerness)


def answering_after(settings: TurnSettings, silence_ms: int) -> TurnSettings:
    """`settings`, changed so that a turn that sounds finished ends after `silence_ms`."""
    needed = 0.5 - math.log(max(silence_ms, 1) / 1000 / SUREST_WAIT_S, PATIENCE_RANGE)
    changes = {
        "eagerness": min(max(needed, settings.eagerness), 1),
        "min_wait_ms": silence_ms,
        "max_wait_ms": max(silence_ms, settings.max_wait_ms),
    }
    return settings.model_copy(update=changes)


def evidence(text: str, score: float | None, asked: bool, words: Words) -> dict[str, float]:
    cues = dict.fromkeys(_cues_in(text, asked, words), 1.0)
    if text and score is not None:
        cues["voice"] = _log_odds(USUAL_SCORE) - _log_odds(score)
    return cues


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
    if not asked and len(said) <= FRAGMENT_WORDS:
        return ("fragment",)  # often a name or a false start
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
