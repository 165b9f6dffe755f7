"""Cuts clean text into pieces: a short one first, for latency, then longer ones, for prosody."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from antiphon.speak.text.breaks import Break, judge
from antiphon.speak.text.chunk import HAN_AND_KANA, THAI_TO_KHMER, UNSPACED


class Size(NamedTuple):
    """How many words a piece needs before each kind of break ends it. A sentence's end always does."""

    clause: int
    joint: int
    most: int
    """At this many it is cut at the best break so far. If all were last resorts, at twice as many."""

    def words_needed(self, kind: Break) -> float:
        return {Break.SENTENCE: 1, Break.CLAUSE: self.clause, Break.JOINT: self.joint}.get(kind, math.inf)


# The second piece must be synthesised before the first has played. The last size holds from then on.
_SIZES = (
    Size(clause=4, joint=5, most=9),
    Size(clause=5, joint=10, most=16),
    Size(clause=40, joint=40, most=40),
)
_FEWEST_WORDS = 4  # that a cut for length should leave in a piece
_MOST_CHARACTERS = 200
_LONGEST_UNBROKEN = 400

# Scripts without spaces count a word for every two, or four, characters.
_WORD = re.compile(rf"[{HAN_AND_KANA}]{{1,2}}|[{THAI_TO_KHMER}]{{1,4}}|[^\W_][^\s{UNSPACED}]*")
_WHOLE_WORDS = re.compile(rf".*(?:(?=\s)|(?:[^\d\s][.,:…]|[?!])[\"”)]?\Z|[{UNSPACED}]\Z)", re.DOTALL)
_OPENS_A_QUOTE = dict.fromkeys("“«(「『（", True) | dict.fromkeys("”»)」』）\n", False)


class _Place(NamedTuple):
    """Ordered so that the best place for a cut is the greatest."""

    long_enough: bool
    kind: Break
    position: int


class Cutter:
    def __init__(self, unbreakable: Iterable[str], language: str) -> None:
        self._language = language
        # Every way in which a break could split a phrase.
        self._phrase_halves = [
            (phrase[:index].lower(), phrase[index:].lower())
            for phrase in unbreakable
            for index in range(1, len(phrase))
            if not (phrase[index - 1 : index + 1].isalnum() and phrase.isascii())
        ]
        self._text = ""
        self._judged = 0  # every position up to this one has been judged
        self._places: list[_Place] = []
        self._count = 0
        self._quoted = False

    def push(self, text: str) -> list[str]:
        """The pieces that `text` completes. Each holds a word, and starts with the space that precedes it."""
        pieces: list[str] = []
        for character in text:
            self._append(character)
            while position := self._next_cut():
                pieces += self._cut(position)
        return pieces

    def flush(self) -> list[str]:
        whole = _WHOLE_WORDS.match(self._text)
        return self._cut(whole.end()) if whole and _WORD.search(whole[0]) else []

    def _append(self, character: str) -> None:
        if character == '"':
            self._quoted = not self._quoted
        self._quoted = _OPENS_A_QUOTE.get(character, self._quoted)
        if character.isspace():
            if not self._text and not self._count:
                return
            character = "\n" if character == "\n" or self._text.endswith("\n") else " "
            self._text = self._text.rstrip()
            if character == "\n":  # it may replace a space that was already judged
                self._judged = min(self._judged, max(len(self._text) - 1, 0))
        self._text += character

    def _next_cut(self) -> int | None:
        size = _SIZES[min(self._count, len(_SIZES) - 1)]
        while self._judged < len(self._text):
            position = self._judged + 1
            if position > _LONGEST_UNBROKEN:
                return max(self._places).position if self._places else position
            if (kind := self._judge(position)) is None:
                return None
            self._judged = position
            if not kind or not (words := len(_WORD.findall(self._text, 0, position))):
                continue
            if words >= size.words_needed(kind):
                return position
            self._places.append(_Place(words >= max(_FEWEST_WORDS, size.most // 4), kind, position))
            best = max(self._places)
            most = size.most * (2 if best.kind is Break.LAST_RESORT else 1)
            if words >= most or position >= _MOST_CHARACTERS:
                return best.position
        return None

    def _judge(self, position: int) -> Break | None:
        before, after = self._text[:position], self._text[position:]
        kind = judge(before, after, self._language, self._quoted)
        if kind:
            before, after = before.lower(), after.lower()
            for head, tail in self._phrase_halves:
                if before.endswith(head) and tail.startswith(after[: len(tail)]):
                    return Break.NONE if len(after) >= len(tail) else None
        return kind

    def _cut(self, position: int) -> list[str]:
        piece, self._text = self._text[:position], self._text[position:]
        self._judged, self._places = 0, []
        if not _WORD.search(piece):
            return []
        self._count += 1
        return [piece]
