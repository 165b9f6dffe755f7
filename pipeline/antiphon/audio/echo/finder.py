"""Finds the played audio in the microphone, by how steadily the two keep their phase at each delay.

Coherence, unlike a correlation peak, also counts the reflections, so it works in a room with no direct
path. Every frequency has one vote, so a tone or two voices at the same pitch cannot win on their own.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from antiphon.audio.pcm import Samples, level_db

HOP = 320  # one search every 20 ms, over delays 20 ms apart
WINDOW = 2 * HOP
EARLIEST = -2 * HOP  # when playback starts is an estimate, so an echo can seem to come before its sound
LATEST = 33 * HOP
DELAYS = np.arange(EARLIEST, LATEST + 1, HOP)

_BAND = slice(6, 280)  # 150 Hz to 7 kHz
_SHAPE = (len(DELAYS), _BAND.stop - _BAND.start)
_TAPER = np.hanning(WINDOW).astype(np.float32)
_MEMORY = 0.93  # about 0.3 s, over which clocks that drift apart barely turn the phase
_SILENT_DB = -60.0
SILENT_POWER = 10 ** (_SILENT_DB / 10)
_NO_SCORES = np.zeros(len(DELAYS), np.float32)
_ROOM_TONE = 0.015  # a bin's magnitude for white noise at that level
_LEAKAGE = 0.001  # bins this far under the strongest hold only what the window spills


class DelayFinder:
    def __init__(self) -> None:
        self._played = np.zeros(_SHAPE, np.complex64)  # one row for each delay
        self._cross = np.zeros(_SHAPE, np.complex64)
        self._chance = np.zeros(_SHAPE, np.float32)  # the power that `_cross` has for unrelated sounds
        self._unread = 0  # hops of playback

    def skip(self, hops: int) -> None:
        """In place of that many pushes of silence."""
        self._unread += hops

    def push(self, heard: Samples, played: Callable[[int], Samples]) -> NDArray[np.float32]:
        """Take the latest WINDOW of the microphone. `played` gives the last so many samples of the
        playback, as it will be -EARLIEST later.

        Returns a score for each of DELAYS, in standard deviations above chance.
        """
        self._unread += 1
        if level_db(heard) < _SILENT_DB:  # as it mostly is behind a headset, so the work is put off
            return _NO_SCORES
        hops, fading, self._unread = min(self._unread, len(DELAYS)), _MEMORY**self._unread, 0
        halves = played((hops + 1) * HOP).reshape(-1, HOP)
        spectra = _phases(np.concatenate([np.hstack([halves[:-1], halves[1:]]), heard[None]]))
        self._played = np.concatenate([spectra[-2::-1].conj(), self._played[:-hops]])

        product = self._played * spectra[-1]
        self._cross = fading * self._cross + product
        self._chance = fading**2 * self._chance + np.abs(product) ** 2

        scale = 1 / (self._chance + 0.3)  # bins that have heard little count for little
        turnout = self._chance * scale
        votes = (np.abs(self._cross) ** 2 * scale - turnout).sum(axis=1)
        scores: NDArray[np.float32] = votes / np.sqrt((turnout**2).sum(axis=1) + 10)
        return scores


def _phases(windows: Samples) -> NDArray[np.complex64]:
    """Each window's spectrum, with every bin that stands above the room brought to about one size."""
    spectra = np.asarray(np.fft.rfft(windows * _TAPER)[:, _BAND], np.complex64)
    size = np.abs(spectra)
    spectra /= size + np.maximum(_LEAKAGE * size.max(axis=1, keepdims=True), _ROOM_TONE)
    return spectra
