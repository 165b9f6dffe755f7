"""Finds where the words that a server has timed end in the text that it was sent."""

import re
from itertools import accumulate

from antiphon.engines.protocols import WordEnd
from antiphon.scripts import KANA_AND_HAN

_SIGN = re.compile(f"[{KANA_AND_HAN}]")


class WordMarks:
    """Goes by letters and digits alone, since servers differ in what they do with spaces and punctuation."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._counts = list(accumulate(character.isalnum() for character in text))
        self._said = self._offset = 0

    @property
    def is_all_said(self) -> bool:
        return self._offset == len(self._text)

    def advance(self, said: str, seconds: float) -> tuple[WordEnd, ...]:
        """`said` is a word or a letter, which ends at `seconds`. Gives a mark if that completes a word."""
        self._said += sum(character.isalnum() for character in said)
        offset = self._offset
        while offset < len(self._text) and self._counts[offset] <= self._said:
            offset += 1
        # Back to the end of a whole word. In a script without spaces, each sign is one.
        while self._offset < offset < len(self._text) and not _is_boundary(self._text, offset):
            offset -= 1
        if offset == self._offset or not self._said:
            return ()
        self._offset = offset
        return (WordEnd(offset, seconds),)


def _is_boundary(text: str, offset: int) -> bool:
    return bool(text[offset].isspace() or _SIGN.match(text[offset])) and not text[offset - 1].isspace()
