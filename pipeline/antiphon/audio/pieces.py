"""Cuts long speech where it is quietest, for a model that hears only so much at once."""

from collections.abc import Iterable, Iterator

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE, Samples, silence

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


def regroup_at_pauses(blocks: Iterable[Samples], longest: int) -> Iterator[Samples]:
    """Like `split_at_pauses`, for audio that comes in blocks."""
    rest = silence(0)
    for block in blocks:
        *pieces, rest = split_at_pauses(np.concatenate([rest, block]), longest)
        yield from pieces
    yield rest
