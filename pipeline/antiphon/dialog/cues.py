"""Reads the signs, at one pause, of whether the speaker has finished."""

import math
import re
from dataclasses import dataclass

from antiphon.dialog.words import Phrases, Words, beyond, tokens

USUAL_SCORE = 0.75  # from the end-of-turn model; above it the wait shrinks, below it the wait grows
# The log-odds, from the model of finished words, beyond which they count as unfinished or finished.
UNFINISHED_BELOW, FINISHED_ABOVE = -3.5, -1.5
WHOLE_NUMBER = 10  # digits in a phone number
SPELLED_LETTERS = 3  # fewer may be "p.m." or "am I a"
NAME_WORDS = 2
FRAGMENT_WORDS = 2

_YEAR = re.compile(r"(19|20)\d\d")
_AMOUNT = re.compile(r"([$€£¥]\s?[\d,.]+|\d[.:,]\d+|\d ?[+*/×x] ?\d+|\d\s?[%°])\W*$")


@dataclass(frozen=True)
class Evidence:
    text: str  # the turn so far
    score: float | None = None  # from the end-of-turn model: the probability that the turn is over
    completeness: float | None = None  # the log-odds that an utterance ends on these words
    asked: bool = False  # the assistant's last sentence was a question
    question: str = ""  # that sentence
    in_noise: bool = False


def read_cues(evidence: Evidence, words: Words) -> dict[str, float]:
    """The cues that apply, each with its strength."""
    if not (said := tokens(evidence.text)):
        return {}
    cue = _cue_in_words(said, evidence, words)
    cues = {cue: 1.0} if cue else {}
    if evidence.score is not None:
        cues["voice"] = _log_odds(USUAL_SCORE) - _log_odds(evidence.score)
        if cue in ("fragment", "acknowledgement", "greeting"):  # a word alone nearly always sounds finished
            cues["voice"] = max(cues["voice"], 0)
    if evidence.completeness is not None and len(said) > FRAGMENT_WORDS and cue != "dictation":
        if evidence.completeness > FINISHED_ABOVE:
            cues["finished words"] = min(evidence.completeness - FINISHED_ABOVE, 2.5)
        elif evidence.completeness < UNFINISHED_BELOW and cue != "question":
            cues["unfinished words"] = min(UNFINISHED_BELOW - evidence.completeness, 4)
    return cues


def is_dictating(text: str, words: Words) -> bool:
    """Whether `text` ends in letters or digits that are being read out, and may have more to come."""
    said = tokens(text)
    last = said[-SPELLED_LETTERS:]
    is_spelling = len(last) == SPELLED_LETTERS and all(re.fullmatch("[a-z]", token) for token in last)
    return is_spelling or _is_unfinished_number(said, text, words)


def _cue_in_words(said: tuple[str, ...], evidence: Evidence, words: Words) -> str | None:
    ending = evidence.text.rstrip("\"'”’) ")
    if is_dictating(evidence.text, words):
        return "dictation"
    if ending.endswith(("?", "？")):
        return "question"
    if ending.endswith(("...", "…", "-", "—")) or _ends_with(said, words.unfinished):
        return "trailing word"
    if words.answers_yes_or_no(evidence.text, evidence.question):
        return "yes or no"
    before_a_name = (said[: max(0, len(said) - name)] for name in range(NAME_WORDS + 1))
    if any(_ends_with(start, words.introductions) for start in before_a_name):
        return "introduction"
    if not beyond(said, words.greetings):
        return "greeting"
    if not evidence.asked and not beyond(said, words.acknowledgements | words.answers):
        return "acknowledgement"
    if not evidence.asked and len(said) <= FRAGMENT_WORDS:
        return "fragment"  # often a name or a false start
    return None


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
