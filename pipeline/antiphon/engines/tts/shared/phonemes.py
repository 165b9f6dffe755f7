"""Cuts text into phrases, and finds which of a phrase's phonemes each word ends on."""

import itertools
import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from antiphon.scripts import KANA_AND_HAN

LONGEST_PHRASE = 300  # characters: the encoder's cost grows with the square, and voices garble long input
# A full stop before a small letter belongs to an abbreviation.
SENTENCE_END = re.compile(r"""[!?]+\s+|[.!?…]+["'”’»)\]]*\s+(?=[^\sa-z])|[。！？]+|\n\s*\n""")
UNSPACED = f"\u0e00-\u0e7f{KANA_AND_HAN}"  # Thai, kana and Han
WORD = re.compile(rf"[{UNSPACED}][^\w\s]*|[^\s{UNSPACED}]+")
UNSAFE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")  # espeak-ng takes these for commands, or fails


@dataclass(frozen=True)
class Phrase:
    ids: list[int]
    word_ends: list[tuple[int, int]]  # after this many characters, this many ids have been spoken


def phrases(text: str, longest: int = LONGEST_PHRASE) -> Iterator[tuple[int, str]]:
    """The stretches to synthesise one at a time, with their offsets. Each has something to say."""
    start = 0
    for end in [*(found.end() for found in SENTENCE_END.finditer(text)), len(text)]:
        while start < end:
            phrase = text[start:end]
            if len(phrase) > longest:
                head, enough = phrase[:longest], rf"(?s).{{{longest // 3},}}"
                cut = re.match(rf"{enough}([,;:]\s|[，；：、])", head) or re.match(rf"{enough}\s", head)
                phrase = cut[0] if cut else head
            if any(character.isalnum() for character in phrase):
                yield start, phrase
            start += len(phrase)


def read_phrase(text: str, ids_of: Callable[[str], list[int]], soundless: Set[int], width: int = 1) -> Phrase:
    """`width` is how many ids a phoneme lasts for.

    In a sentence, espeak-ng merges "of the" and spreads "1984" over four words, so counting its
    spaces would drift. Instead each word is also read alone, and the two readings are aligned.
    """
    text = UNSAFE.sub(" ", text)
    ids = ids_of(text)
    places = [place for place, id_ in enumerate(ids) if id_ not in soundless]
    if not places:
        return Phrase([], [])
    words = list(WORD.finditer(text))
    alone = [[id_ for id_ in ids_of(word[0]) if id_ not in soundless] for word in words]
    counts = _align(alone, [ids[place] for place in places])
    ends = [min(places[count - 1] + width, len(ids)) if count else 0 for count in counts]
    # A silent word, such as a dash, joins the one before it.
    offsets = {end: word.end() for word, end in zip(words, ends, strict=True) if end}
    return Phrase(ids, [(offset, end) for end, offset in offsets.items()])


def _align(words: list[list[int]], spoken: list[int]) -> list[int]:
    """How much of `spoken` has gone by at the end of each word."""
    expected = [id_ for word in words for id_ in word]
    anchors = {0: 0}
    for block in SequenceMatcher(None, expected, spoken, autojunk=False).get_matching_blocks():
        anchors.setdefault(block.a, block.b)
        anchors[block.a + block.size] = block.b + block.size
    ends = list(itertools.accumulate(map(len, words)))
    return [round(count) for count in np.interp(ends, list(anchors), list(anchors.values()))]
