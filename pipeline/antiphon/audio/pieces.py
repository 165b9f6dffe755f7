"""Cuts long speech where it is quietest, for a model that hears only so much at once."""

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE, Samples

_STEP = LISTEN_RATE // 50
_PAUSE_STEPS = 10  # 200 ms: longer than the closure inside a word


def split_at_pauses(audio: Samples, longest: int) -> list[Samples]:
    """Consecutive pieces of at most `longest` samples, none of them a scrap."""
    pieces = []
    while len(audio) > longest:
        first, last = longest // 2, min(longest, len(audio) - longest // 8)
        steps = audio[first : last - (last - first) % _STEP].reshape(-1, _STEP)
        energy = np.convolve(steps.var(axis=1), np.ones(_PAUSE_STEPS), "valid")
        cut = first + (int(energy.argmin()) + _PAUSE_STEPS // 2) * _STEP
        pieces.append(audio[:cut])
        audio = audio[cut:]
    return [*pieces, audio]
