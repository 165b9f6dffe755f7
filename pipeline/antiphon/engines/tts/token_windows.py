"""Turns an utterance that is written token by token into audio, a window at a time."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from antiphon.audio.pcm import Samples, silence
from antiphon.engines.tts.shaping import AUDIBLE

CROSS_FADE_S = 0.015
LONGEST_WINDOW_S = 1.0  # decoding one is a step that nothing can interrupt
LEAST_GROWTH = 1.25  # short windows are mostly context, so a slow model cannot afford to keep them
HEADROOM = 0.8


class Utterance(Protocol):
    @property
    def frames(self) -> int:
        """How many of the decoder's frames the tokens so far make."""

    @property
    def is_whole(self) -> bool: ...

    def advance(self) -> None:
        """One short step towards the next token."""

    def render(self, start: int, stop: int) -> Samples:
        """Exactly those frames, decoded with whatever is known on either side."""


@dataclass(frozen=True)
class Framing:
    rate: int
    hop: int  # samples in a frame
    first: int  # frames in the first window
    lookahead: int  # frames that must exist after a window before it is decoded


def windows(
    utterance: Utterance, framing: Framing, clock: Callable[[], float] = time.perf_counter
) -> Iterator[Samples]:
    """One item for each step of work, empty unless the step made audio.

    Once the utterance is whole, all that is left of it comes as the last window.
    """
    fade = round(CROSS_FADE_S * framing.rate)
    overlap = -(-fade // framing.hop)
    longest = round(LONGEST_WINDOW_S * framing.rate / framing.hop)
    start, size, tail, is_heard = 0, framing.first, silence(0), False
    while True:
        began, stop = clock(), start + size
        while not utterance.is_whole and utterance.frames < stop + overlap + framing.lookahead:
            utterance.advance()
            yield silence(0)
        if utterance.is_whole:
            break
        samples = cross_fade(tail, utterance.render(start, stop + overlap))
        samples, tail = samples[: size * framing.hop], samples[size * framing.hop :][:fade]
        # The next window has to be made while this one plays, and leading silence is not played.
        if is_heard := is_heard or bool(np.abs(samples).max() > AUDIBLE):
            times_real_time = len(samples) / framing.rate / max(clock() - began, 1e-6)
            size = min(round(size * max(HEADROOM * times_real_time, LEAST_GROWTH)), longest)
        start = stop
        yield samples
    if utterance.frames > start:
        yield cross_fade(tail, utterance.render(start, utterance.frames))


def cross_fade(tail: Samples, samples: Samples) -> Samples:
    """`samples`, starting as `tail`: an earlier decoding of the same moment."""
    rising = np.linspace(0, 1, len(tail), dtype=np.float32)
    joined = tail + rising * (samples[: len(tail)] - tail)
    return np.concatenate([joined, samples[len(tail) :]], dtype=np.float32)
