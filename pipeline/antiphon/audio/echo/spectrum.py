"""Learns how loud the echo of the playback is at each frequency, and how it dies away.

Powers ignore phase, so clock drift and a start that is a few milliseconds off do no harm.
"""

import numpy as np
from numpy.typing import NDArray

Powers = NDArray[np.float32]

TAIL = 40  # frames of playback that can still be heard
_DIRECT = 4  # the frame at which the echo is expected to begin
_AUDIBLE = 5.0  # recent playback with less power than this, about -45 dB, teaches nothing
_LESSONS = 100  # frames
_RATE = 0.03
# A triangle, because a window with negative sidelobes would make a ripple in the colour grow.
_NEIGHBOURS = np.bartlett(11).astype(np.float32)
_SMEAR = np.array([0.1, 0.8, 0.1], np.float32)


class EchoSpectrum:
    """Echo power = colour[frequency] * the sum over age of decay[age] * played[age, frequency]."""

    def __init__(self, played: Powers) -> None:
        """Start from the last TAIL spectra of the playback, newest first, and assume the loudest echo."""
        self._played = played
        age = np.arange(TAIL) - _DIRECT
        self._decay: Powers = (0.15 * np.where(age < 0, 0.3**-age, 0.85**age)).astype(np.float32)
        self._colour = np.ones(played.shape[1], np.float32)
        self._echo: Powers = np.zeros_like(self._colour)
        self._average: Powers = np.full_like(self._colour, 1e-4)
        self._noise: Powers = self._average.copy()
        self._lessons = 0

    @property
    def learnt(self) -> bool:
        return self._lessons >= _LESSONS

    def predict(self, played: Powers) -> Powers:
        """Take the playback's next spectrum; return the echo to allow for in the microphone's."""
        self._played[1:] = self._played[:-1]
        self._played[0] = np.convolve(played, _SMEAR, "same") + played.mean() / 1000
        self._echo = self._decay @ self._played * self._colour
        mistimed: Powers = self._played[: 2 * _DIRECT].max(axis=0) * self._colour / 5
        return np.add(self._echo, mistimed)

    def learn(self, heard: Powers, user_speaks: bool) -> None:
        """Move each weight towards what was heard, by its share in the last prediction."""
        self._average += (heard - self._average) / 5
        self._noise = np.minimum(self._noise * 1.003, self._average + 1e-6)
        if self._played[_DIRECT - 1 : _DIRECT + 6].sum() < _AUDIBLE:
            return
        self._lessons += 1
        rate = min(max(6 / self._lessons, _RATE), 0.3)
        if user_speaks:  # slowly but not never: the "user" may be a loudspeaker that was turned up
            rate /= 10
        expected = self._echo + 2 * self._noise
        error = np.minimum(heard / expected, 8) - 1

        by_age = self._colour / expected
        step = self._played @ (by_age * error) / (self._played @ by_age + 0.05 / self._decay)
        self._decay *= 1 + min(rate, 2 * _RATE) * step
        self._decay = np.maximum(self._decay / self._decay.sum(), 1e-4)

        share = self._echo / expected
        self._colour *= 1 + rate * _blur(share * error) / (_blur(share) + 0.3)


def _blur(values: Powers) -> Powers:
    return np.convolve(values, _NEIGHBOURS, "same")
