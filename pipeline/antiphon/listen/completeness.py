"""Scores whether English words make a finished utterance, with a small n-gram model.

benchmarks/completeness.py fits its weights, and docs/turn-taking.md credits the text that they come from.
"""

import json
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from antiphon.dialog.words import tokens

WEIGHTS_FILE = "completeness.json"
LONGEST_COUNTED = 12  # words


def words_of(text: str) -> list[str]:
    """Words without case or punctuation, and with every digit as 0."""
    return [re.sub(r"\d", "0", token) for token in tokens(text)]


def features(words: Sequence[str], asked: bool) -> list[str]:
    """`asked` says that the words follow a question from the assistant."""
    third, second, last = ("^", "^", *words)[-3:]
    length, opening = min(len(words), LONGEST_COUNTED), " ".join(words[:2])
    return [
        f"last {last}",
        f"last two {second} {last}",
        f"last three {third} {second} {last}",
        f"second last {second}",
        f"ending {last[-3:]}",
        f"frame {words[0]} {last}",
        f"opening {opening} {length}",
        f"length {length} {'answer' if asked else 'request'}",
        *([f"answer {last}"] if asked else []),
    ]


def completeness(text: str, asked: bool) -> float | None:
    """The log-odds that an utterance ends after `text`, or none if it has no words."""
    weights = load_weights()
    if not (words := words_of(text)):
        return None
    return round(weights["bias"] + sum(weights.get(name, 0) for name in features(words, asked)), 2)


@cache
def load_weights() -> dict[str, float]:
    weights: dict[str, float] = json.loads(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())
    return weights
