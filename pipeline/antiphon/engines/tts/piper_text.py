"""Text to phoneme ids, and which of those ids each word ends on."""

import itertools
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, cast

import numpy as np
from piper import PiperConfig, PiperVoice

from antiphon.scripts import KANA_AND_HAN

LONGEST_PHRASE = 300  # characters: the encoder's cost grows with the square, and voices garble long input
# A full stop before a small letter belongs to an abbreviation.
SENTENCE_END = re.compile(r"""[!?]+\s+|[.!?…]+["'”’»)\]]*\s+(?=[^\sa-z])|[。！？]+|\n\s*\n""")
UNSPACED = f"\u0e00-\u0e7f{KANA_AND_HAN}"  # Thai, kana and Han
WORD = re.compile(rf"[{UNSPACED}][^\w\s]*|[^\s{UNSPACED}]+")
UNSAFE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")  # espeak-ng takes these for commands, or fails
SOUNDLESS = "_^$ .,;:!?ˈˌ"

_espeak = threading.Lock()  # it keeps its state in globals


@dataclass(frozen=True)
class Phrase:
    ids: list[int]
    word_ends: list[tuple[int, int]]  # after this many characters, this many ids have been spoken


def phrases(text: str) -> Iterator[tuple[int, str]]:
    """The stretches to synthesise one at a time, with their offsets. Each has something to say."""
    start = 0
    for end in [*(found.end() for found in SENTENCE_END.finditer(text)), len(text)]:
        while start < end:
            phrase = text[start:end]
            if len(phrase) > LONGEST_PHRASE:
                head = phrase[:LONGEST_PHRASE]
                cut = re.match(r"(?s).{100,}[,;:]\s", head) or re.match(r"(?s).{100,}\s", head)
                phrase = cut[0] if cut else head
            if any(character.isalnum() for character in phrase):
                yield start, phrase
            start += len(phrase)


class FrontEnd:
    def __init__(self, config: PiperConfig, downloads: Path) -> None:
        # Only its text side is used, so it needs no session.
        self._voice = PiperVoice(cast(Any, None), config, download_dir=downloads)
        self._known = config.phoneme_id_map
        self._soundless = {id_ for symbol in SOUNDLESS for id_ in self._known.get(symbol, ())}

    def read(self, text: str) -> Phrase:
        """In a sentence, espeak-ng merges "of the" and spreads "1984" over four words, so counting its
        spaces would drift. Instead each word is also read alone, and the two readings are aligned."""
        text = UNSAFE.sub(" ", text)
        ids = self._ids(text)
        places = [place for place, id_ in enumerate(ids) if id_ not in self._soundless]
        if not places:
            return Phrase([], [])
        words = list(WORD.finditer(text))
        alone = [[id_ for id_ in self._ids(word[0]) if id_ not in self._soundless] for word in words]
        counts = _align(alone, [ids[place] for place in places])
        # A phoneme lasts through the padding id that follows it.
        ends = [min(places[count - 1] + 2, len(ids)) if count else 0 for count in counts]
        # A silent word, such as a dash, joins the one before it.
        offsets = {end: word.end() for word, end in zip(words, ends, strict=True) if end}
        return Phrase(ids, [(offset, end) for end, offset in offsets.items()])

    def _ids(self, text: str) -> list[int]:
        with _espeak:
            sentences = self._voice.phonemize(text)
        phonemes = [phoneme for sentence in sentences for phoneme in (" ", *sentence)][1:]
        return self._voice.phonemes_to_ids([phoneme for phoneme in phonemes if phoneme in self._known])


def _align(words: list[list[int]], spoken: list[int]) -> list[int]:
    """How much of `spoken` has gone by at the end of each word."""
    expected = [id_ for word in words for id_ in word]
    anchors = {0: 0}
    for block in SequenceMatcher(None, expected, spoken, autojunk=False).get_matching_blocks():
        anchors.setdefault(block.a, block.b)
        anchors[block.a + block.size] = block.b + block.size
    ends = list(itertools.accumulate(map(len, words)))
    return [round(count) for count in np.interp(ends, list(anchors), list(anchors.values()))]
