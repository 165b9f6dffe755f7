"""Cuts clean text into pieces: a short one first, for latency, then longer ones, for prosody."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from antiphon.speak.text.breaks import Break, judge
from antiphon.speak.text.chunk import HAN_AND_KANA, THAI_TO_KHMER, UNSPACED
from antiphon.speak.text.presets import Size

FEWEST_WORDS = 4  # that a cut for length should leave in a piece
_FEWEST_IN_A_HURRY = {Break.CLAUSE: 2, Break.JOINT: FEWEST_WORDS, Break.WORD: FEWEST_WORDS}
_LONGEST_UNBROKEN = 400

# Scripts without spaces count a word for every two, or four, characters.
_WORD = re.compile(rf"[{HAN_AND_KANA}]{{1,2}}|[{THAI_TO_KHMER}]{{1,4}}|[^\W_][^\s{UNSPACED}]*")
_WHOLE_WORDS = re.compile(
    rf".*(?:(?=\s)|(?:[^\d\s][.,:…]|[?!。？！，、；])[\"”)」』）]?\Z|[{UNSPACED}](?:：?\Z|(?=\w)))", re.DOTALL
)
_OPENS_A_QUOTE = dict.fromkeys("“«(「『（《【", True) | dict.fromkeys("”»)」』）》】\n", False)


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


class _Place(NamedTuple):
    """Ordered so that the best place for a cut is the greatest."""

    long_enough: bool
    kind: Break
    position: int


class Cutter:
    def __init__(self, unbreakable: Iterable[str], language: str, sizes: Sequence[Size]) -> None:
        self._sizes = sizes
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

    def hurry(self, at_a_clause: bool = False) -> list[str]:
        """Cut at the best break so far, if there is a fair one with a few words before it."""
        fair = [
            (place.kind, place.position)
            for place in self._places
            if count_words(self._text[: place.position]) >= _FEWEST_IN_A_HURRY.get(place.kind, math.inf)
            and (place.kind is Break.CLAUSE or not at_a_clause)
        ]
        return self._cut(max(fair)[1]) if fair else []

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
        size = self._sizes[min(self._count, len(self._sizes) - 1)]
        while self._judged < len(self._text):
            position = self._judged + 1
            if position > _LONGEST_UNBROKEN:
                return max(self._places).position if self._places else position
            if (kind := self._judge(position)) is None:
                return None
            self._judged = position
            if not kind or not (words := count_words(self._text[:position])):
                continue
            if words >= size.words_needed(kind) or self._text.startswith("\n", position):
                return position
            self._places.append(_Place(words >= max(FEWEST_WORDS, size.most // 4), kind, position))
            best = max(self._places)
            most = size.most * (2 if best.kind is Break.LAST_RESORT else 1)
            if words >= most or position >= size.characters:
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
