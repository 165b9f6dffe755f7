"""What has been measured of a voice's speed, and what can be planned from it."""

import re
from collections import deque
from statistics import linear_regression

from antiphon.scripts import KANA_AND_HAN

CHUNKS_REMEMBERED = 8
SAFETY = 0.8  # of the audio in hand, how much the next chunk may use up before it starts to play
WORTH_SAVING_S = 0.05
SHORT_CHUNK = 4  # words. Below this the time is mostly overhead, and says little about longer ones.
STUTTER_S = 0.2
LONGEST_CUSHION_S = 1.5

# About three times what speech takes.
CAP_S, CAP_PER_CHARACTER_S, CAP_PER_SYLLABLE_S = 4.0, 0.2, 0.8
_A_SYLLABLE_OR_MORE = re.compile(rf"[\dA-Z{KANA_AND_HAN}\uac00-\ud7a3]")


class Pace:
    """A chunk's *head start* is how long before it is due its synthesis must begin, to play without a hole.

    For an engine that streams faster than speech that is the wait for its first packet, and for one that
    answers all at once it is the whole time.
    """

    def __init__(self, speed: float = 1.0) -> None:
        self.cushion_s = 0.0  # audio to have in hand before a reply starts
        self._speed = speed
        self._measured: deque[tuple[int, float]] = deque(maxlen=CHUNKS_REMEMBERED)
        self._fixed_s = self._per_word_s = 0.0

    def measure(self, words: int, head_start_s: float) -> None:
        self._measured.append((words, head_start_s))
        sizes, times = zip(*self._measured, strict=True)
        if max(sizes) > 1.5 * min(sizes):
            slope = linear_regression(sizes, times).slope
            self._per_word_s = min(max(slope, 0), head_start_s / max(words, 1))
        else:  # too alike to tell the overhead from the rest, so assume the worst
            self._per_word_s = head_start_s / max(words, SHORT_CHUNK)
        # The line goes through the latest point, so that a voice which slows down is believed at once.
        self._fixed_s = head_start_s - self._per_word_s * words

    def measure_opening(self, stall_s: float) -> None:
        """A voice that fell silent just after it began one reply is likely to in the next."""
        self.cushion_s = min(stall_s, LONGEST_CUSHION_S) if stall_s > STUTTER_S else 0

    def head_start_s(self, words: int = SHORT_CHUNK) -> float:
        return self._fixed_s + self._per_word_s * words

    def affordable(self, words: int, buffered_s: float, word_s: float) -> int:
        """How many of `words` can be ready in `buffered_s`. Each lasts `word_s` when it is played."""
        excess_s = self.head_start_s(words) - SAFETY * buffered_s
        # A voice that is slower than speech leaves holes whatever is done, and they are best left at breaks.
        if excess_s <= 0 or self._per_word_s * words < WORTH_SAVING_S or self._per_word_s >= word_s:
            return words
        return max(0, int(words - excess_s / self._per_word_s))

    def longest_s(self, text: str, speed: float) -> float:
        """Past this much audio for `text`, the voice is babbling."""
        long = len(_A_SYLLABLE_OR_MORE.findall(text))
        seconds = CAP_S + CAP_PER_SYLLABLE_S * long + CAP_PER_CHARACTER_S * (len(text) - long)
        return seconds / (self._speed * speed)
