"""G.711, the telephone's two codes: one byte a sample, at 8 kHz."""

import numpy as np
from numpy.typing import NDArray

from antiphon.audio.pcm import Samples

TELEPHONE_RATE = 8000


class Law:
    """A code is a sign, a segment of three bits and a step of four, with some bits inverted."""

    def __init__(self, levels: NDArray[np.int64]) -> None:
        self._levels = (levels / 32768).astype(np.float32)
        self._codes = np.argsort(self._levels, kind="stable").astype(np.uint8)
        rising = self._levels[self._codes]
        self._thresholds = (rising[:-1] + rising[1:]) / 2

    def decode(self, data: bytes) -> Samples:
        return self._levels[np.frombuffer(data, np.uint8)]

    def encode(self, samples: Samples) -> bytes:
        return self._codes[np.searchsorted(self._thresholds, samples, side="right")].tobytes()


def _mu_levels() -> NDArray[np.int64]:
    code = np.arange(256) ^ 0xFF
    size = ((((code & 15) << 3) + 132) << (code >> 4 & 7)) - 132
    return np.asarray(np.where(code & 128, -size, size))


def _a_levels() -> NDArray[np.int64]:
    code = np.arange(256) ^ 0x55
    segment, step = code >> 4 & 7, ((code & 15) << 4) + 8
    size = np.where(segment, ((step + 256) << segment) >> 1, step)
    return np.where(code & 128, size, -size)


MU_LAW, A_LAW = Law(_mu_levels()), Law(_a_levels())
