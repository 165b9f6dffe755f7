"""Finds the played audio in the microphone, by how steadily the two keep their phase at each delay.

Coherence, unlike a correlation peak, also counts the reflections, so it works in a room with no direct
path. Every frequency has one vote, so a tone or two voices at the same pitch cannot win on their own.
"""

import numpy as np

from antiphon.audio.pcm import Samples

HOP = 320  # one search every 20 ms, over delays 20 ms apart
WINDOW = 2 * HOP
EARLIEST = -2 * HOP  # when playback starts is an estimate, so an echo can seem to come before its sound
LATEST = 33 * HOP

_BAND = slice(6, 280)  # 150 Hz to 7 kHz
_SHAPE = ((LATEST - EARLIEST) // HOP + 1, _BAND.stop - _BAND.start)
_TAPER = np.hanning(WINDOW).astype(np.float32)
_MEMORY = 0.93  # about 0.3 s, over which clocks that drift apart barely turn the phase
_ROOM_TONE = 0.015  # a bin's magnitude for white noise at -60 dB
_LEAKAGE = 0.001  # bins this far under the strongest hold only what the window spills


class DelayFinder:
    def __init__(self) -> None:
        self._played = np.zeros(_SHAPE, np.complex64)  # one row for each delay
        self._cross = np.zeros(_SHAPE, np.complex64)
        self._chance = np.zeros(_SHAPE, np.float32)  # the power that `_cross` has for unrelated sounds

    def push(self, heard: Samples, played: Samples) -> tuple[int, float]:
        """Take the latest WINDOW of the microphone, and of the playback as it will be -EARLIEST later.

        Returns the likeliest delay in samples and its score, in standard deviations above chance.
        """
        spectra = np.fft.rfft(np.stack([heard, played]) * _TAPER)[:, _BAND]
        size = np.abs(spectra)
        spectra /= size + np.maximum(_LEAKAGE * size.max(axis=1, keepdims=True), _ROOM_TONE)
        self._played[1:] = self._played[:-1]
        self._played[0] = spectra[1].conj()

        product = self._played * spectra[0]
        self._cross *= _MEMORY
        self._cross += product
        self._chance *= _MEMORY**2
        self._chance += np.abs(product) ** 2

        scale = 1 / (self._chance + 0.3)  # bins that have heard little count for little
        turnout = self._chance * scale
        votes = (np.abs(self._cross) ** 2 * scale - turnout).sum(axis=1)
        scores = votes / np.sqrt((turnout**2).sum(axis=1) + 10)
        best = int(scores.argmax())
        return EARLIEST + best * HOP, float(scores[best])
