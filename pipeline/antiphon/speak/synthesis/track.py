"""A reply's audio as it is synthesised, and which words lie where in it."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples, silence
from antiphon.engines.protocols import WordEnd
from antiphon.scripts import KANA_AND_HAN
from antiphon.speak.text import Chunk

_WORD = re.compile(rf"[{KANA_AND_HAN}]\W*|[^\s{KANA_AND_HAN}]+")
# A word takes time for being a word, and more for each letter. This suits speech of about 160 words a minute.
WORD_S, LETTER_S = 0.18, 0.042


@dataclass
class Passage:
    """One chunk's place in the track, in samples."""

    chunk: Chunk
    start: int = 0
    end: int | None = None  # none until it is wholly synthesised
    timed: list[WordEnd] = field(default_factory=list)
    trimmed: int = 0  # leading silence that `timed` counts, and the track does not hold
    cached: bool = False
    capped: bool = False  # it was cut off for going on too long

    def word_ends(self) -> list[tuple[int, int]]:
        """(sample, offset into the spoken text) for each word: the voice's timings, or else estimates."""
        if self.timed:
            timed = [(round(word.seconds * CALL_RATE) - self.trimmed, word.offset) for word in self.timed]
            return [(self.start + max(end, 0), offset) for end, offset in timed]
        words = list(_WORD.finditer(self.chunk.spoken))
        ends = list(accumulate(WORD_S + LETTER_S * len(word[0]) for word in words))
        scale = CALL_RATE if self.end is None else (self.end - self.start) / ends[-1]
        return [(self.start + round(end * scale), word.end()) for end, word in zip(ends, words, strict=True)]


class Alignment:
    """The words of a track. It outlives the audio, since a client may truncate a reply much later."""

    def __init__(self) -> None:
        self.passages: list[Passage] = []

    def text_before(self, position: int) -> str:
        """The whole words in the first `position` samples."""
        said = [p.chunk.written for p in self.passages if p.end is not None and p.end <= position]
        if passage := self._passage_at(position):
            offset = max((offset for end, offset in passage.word_ends() if end <= position), default=0)
            said.append(passage.chunk.written_before(offset))
        return "".join(said).strip()

    def word_start(self, position: int) -> int:
        """Where the word that is being said at `position` began."""
        passage = self._passage_at(position)
        if passage is None:
            return position
        return max((end for end, _ in passage.word_ends() if end <= position), default=passage.start)

    def is_estimate(self, position: int) -> bool:
        passage = self._passage_at(position)
        return passage is not None and not passage.timed

    def _passage_at(self, position: int) -> Passage | None:
        at = bisect_right(self.passages, position, key=lambda passage: passage.start)
        passage = self.passages[at - 1] if at else None
        return passage if passage and (passage.end is None or position < passage.end) else None


class Track:
    """Holds only the audio that may still be played, so a long reply costs no more than a short one."""

    def __init__(self) -> None:
        self.alignment = Alignment()
        self.length = 0
        self._kept = silence(0)

    def begin(self, passage: Passage) -> None:
        """What is appended from now on says `passage`."""
        passage.start = self.length
        self.alignment.passages.append(passage)

    def append(self, samples: Samples) -> None:
        self._kept = np.concatenate([self._kept, samples])
        self.length += len(samples)

    @property
    def start(self) -> int:
        return self.length - len(self._kept)

    def read(self, position: int, count: int) -> Samples:
        return self._kept[position - self.start :][:count].copy()

    def forget_before(self, position: int) -> None:
        self._kept = self._kept[max(0, position - self.start) :]
