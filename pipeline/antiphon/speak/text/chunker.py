"""Joins the three steps: remove markup, cut, verbalise."""

import re
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import Self

from antiphon.settings import Settings
from antiphon.speak.text.chunk import Chunk
from antiphon.speak.text.cutting import FEWEST_WORDS, Cutter, count_words
from antiphon.speak.text.markup import MarkupFilter
from antiphon.speak.text.presets import ASSISTANT, Preset, Size
from antiphon.speak.text.verbalising import Verbaliser

_SHORTEST_REST = 3  # words


class Chunker:
    """Turns one reply's tokens into chunks.

    Every step takes one character at a time and holds a bounded number of them, so the chunks cannot depend
    on where the tokens were split, and the work is linear in the reply's length.
    """

    def __init__(
        self,
        pronunciations: Mapping[str, str] = MappingProxyType({}),
        language: str = "en",
        preset: Preset = ASSISTANT,
        is_from_model: bool = True,
    ) -> None:
        language = re.split("[-_]", language.lower())[0]
        table = {" ".join(phrase.split()): said for phrase, said in pronunciations.items() if phrase.strip()}
        self._markup = MarkupFilter(is_from_model)
        self._new_cutter = partial(Cutter, table, language)
        self._cutter = self._new_cutter(preset.sizes)
        self._verbaliser = Verbaliser(table, language)
        self._adapts = preset.adapts
        self._before = ""

    @classmethod
    def for_settings(cls, settings: Settings, preset: Preset = ASSISTANT, is_from_model: bool = True) -> Self:
        return cls(settings.tts.pronunciations, settings.tts.language, preset, is_from_model)

    @property
    def thinking(self) -> bool:
        """Whether the text so far ends inside a think block."""
        return self._markup.thinking

    def push(self, token: str) -> list[Chunk]:
        return self._chunks(self._cutter.push(self._markup.push(token)))

    def hurry(self, at_a_clause: bool = False) -> list[Chunk]:
        """The listener is about to run out of audio: make do with a shorter chunk, if there is a fair one."""
        return self._chunks(self._cutter.hurry(at_a_clause)) if self._adapts else []

    def split(self, chunk: Chunk, words: int) -> list[Chunk]:
        """`chunk` as two, the first of about `words` at most; or as it is, if that would leave a scrap."""
        words = min(max(words, FEWEST_WORDS), count_words(chunk.written) - _SHORTEST_REST)
        if not self._adapts or words < FEWEST_WORDS:
            return [chunk]
        text = chunk.written.lstrip()
        pieces = self._new_cutter([Size(clause=words, joint=words, most=words)]).push(text)
        if not pieces or not count_words(rest := text.removeprefix(pieces[0])) or rest == text:
            return [chunk]
        first = self._verbaliser.chunk(chunk.written.removesuffix(rest), chunk.follows)
        return [first, self._verbaliser.chunk(rest, chunk.follows + first.written)]

    def flush(self) -> list[Chunk]:
        """The model has stalled: give up the whole words held so far. More may be pushed later."""
        return self._chunks(self._cutter.push(self._markup.flush()) + self._cutter.flush())

    def finish(self) -> list[Chunk]:
        """The reply has ended. Punctuation that trails the last chunk has no word to go with, and is lost."""
        return self._chunks(self._cutter.push(self._markup.finish()))

    def _chunks(self, pieces: list[str]) -> list[Chunk]:
        chunks = []
        for piece in pieces:
            chunks.append(chunk := self._verbaliser.chunk(piece, self._before))
            self._before = chunk.follows + piece
        return chunks
