"""Rewrites a piece of text as it should be said, keeping track of what became what."""

import re
from collections.abc import Callable, Mapping

from antiphon.speak.text.chunk import UNSPACED, Chunk, Edit, apply_edits
from antiphon.speak.text.english import ENGLISH, Reading

_WORD_CHARACTER = rf"[^\W{UNSPACED}]"
_ANY_LANGUAGE: tuple[Reading, ...] = (
    # Punctuation left over from the chunk before, as the "!" of "What?!" is.
    (re.compile(r"\A(?:\s*[?!,;:…。？！\"'”’)\]]+(?=\s)|\s*[?!。？！]+|\s*\.+(?!\w))+"), ""),
    (re.compile(r"[\[\]]"), ""),
    (re.compile(r"\n"), " "),
)


class Verbaliser:
    def __init__(self, pronunciations: Mapping[str, str], language: str) -> None:
        longest_first = sorted(pronunciations.items(), key=lambda entry: -len(entry[0]))
        self._readings: list[Reading] = [
            *((_whole_phrase(phrase), _literally(said)) for phrase, said in longest_first),
            *(ENGLISH if language == "en" else ()),
            *_ANY_LANGUAGE,
        ]

    def chunk(self, written: str) -> Chunk:
        edits = self._edits(written)
        spoken = apply_edits(written, edits)
        if not any(character.isalnum() for character in spoken):  # a pronunciation emptied it
            return Chunk(written, written.strip())
        return Chunk(written, spoken, tuple(edits))

    def _edits(self, written: str) -> list[Edit]:
        """Each reading claims the text that no earlier one has."""
        edits: list[Edit] = []
        for pattern, reading in self._readings:
            for match in pattern.finditer(written):
                start, end = match.span()
                if all(end <= edit.start or edit.end <= start for edit in edits):
                    said = match.expand(reading) if isinstance(reading, str) else reading(match)
                    edits.append(Edit(start, end, said))
        return _spaced(written, sorted(edits))


def _spaced(written: str, edits: list[Edit]) -> list[Edit]:
    """Keep new words from running into their neighbours: "3*4" is not "3times4"."""
    spaced: list[Edit] = []
    for start, end, said in edits:
        touching = spaced and spaced[-1].end == start
        previous = spaced[-1].said[-1:] if touching else written[start - 1 : start]
        left = " " if previous.isalnum() and said[:1].isalnum() else ""
        right = " " if written[end : end + 1].isalnum() and said[-1:].isalnum() else ""
        spaced.append(Edit(start, end, left + said + right))
    return spaced


def _whole_phrase(phrase: str) -> re.Pattern[str]:
    opening = f"(?<!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, phrase[0]) else ""
    closing = f"(?!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, phrase[-1]) else ""
    return re.compile(opening + re.escape(phrase) + closing, re.IGNORECASE)


def _literally(said: str) -> Callable[[re.Match[str]], str]:
    return lambda _: said
