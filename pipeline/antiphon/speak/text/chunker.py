"""Joins the three steps: remove markup, cut, verbalise."""

import re
from collections.abc import Mapping
from types import MappingProxyType

from antiphon.speak.text.chunk import Chunk
from antiphon.speak.text.cutting import Cutter
from antiphon.speak.text.markup import MarkupFilter
from antiphon.speak.text.verbalising import Verbaliser


class Chunker:
    """Turns one reply's tokens into chunks.

    Every step takes one character at a time and holds a bounded number of them, so the chunks cannot depend
    on where the tokens were split, and the work is linear in the reply's length.
    """

    def __init__(
        self, pronunciations: Mapping[str, str] = MappingProxyType({}), language: str = "en"
    ) -> None:
        language = re.split("[-_]", language.lower())[0]
        table = {" ".join(phrase.split()): said for phrase, said in pronunciations.items() if phrase.strip()}
        self._markup = MarkupFilter()
        self._cutter = Cutter(table, language)
        self._verbaliser = Verbaliser(table, language)

    @property
    def thinking(self) -> bool:
        """Whether the text so far ends inside a think block."""
        return self._markup.thinking

    def push(self, token: str) -> list[Chunk]:
        return self._chunks(self._cutter.push(self._markup.push(token)))

    def flush(self) -> list[Chunk]:
        """The model has stalled: give up the whole words held so far. More may be pushed later."""
        return self._chunks(self._cutter.push(self._markup.flush()) + self._cutter.flush())

    def finish(self) -> list[Chunk]:
        """The reply has ended. Punctuation that trails the last chunk has no word to go with, and is lost."""
        return self._chunks(self._cutter.push(self._markup.finish()))

    def _chunks(self, pieces: list[str]) -> list[Chunk]:
        return [self._verbaliser.chunk(piece) for piece in pieces]
