"""Notices the assistant's voice in what is sent to the server, however late or distorted it is.

It compares the ripple that a voice's harmonics make in the spectrum. Unlike phase, which a canceller needs,
that survives Bluetooth codecs and overdriven loudspeakers; and no other voice follows its pitch for long.
"""

import numpy as np

from antiphon.audio.echo.separator import slide
from antiphon.audio.pcm import LISTEN_RATE, Samples, level_db, silence

HOP = LISTEN_RATE // 50
WINDOW = 2 * HOP
LONGEST_ECHO = 2 * LISTEN_RATE
DELAYS = LONGEST_ECHO // HOP
AUDIBLE_DB = -50.0
LEAKING = 0.3  # similarity, averaged over the last half second of sound
_MEMORY = 0.96
_BAND = slice(6, 140)  # 150 Hz to 3.5 kHz
_TAPER = np.hanning(WINDOW)
_ENVELOPE = np.ones(13) / 13


class LeakDetector:
    def __init__(self) -> None:
        self._sent = self._played = silence(WINDOW)
        self._pending = 0
        self._ripples = np.zeros((DELAYS, _BAND.stop - _BAND.start))  # of the playback, newest first
        self._similarity = np.zeros(DELAYS)

    def push(self, sent: Samples, played: Samples) -> float | None:
        """Take the next 10 ms of each. Returns the echo's delay in seconds while one is getting through."""
        self._sent, self._played = slide(self._sent, sent), slide(self._played, played)
        self._pending = (self._pending + len(sent)) % HOP
        if self._pending:
            return None
        self._ripples[1:] = self._ripples[:-1]
        self._ripples[0] = _ripple(self._played) if level_db(self._played) > AUDIBLE_DB else 0
        if level_db(self._sent) > AUDIBLE_DB:
            self._similarity += (1 - _MEMORY) * (self._ripples @ _ripple(self._sent) - self._similarity)
        else:
            self._similarity *= _MEMORY**0.25  # so that brief leaks, far apart, do not add up
        best = int(self._similarity.argmax())
        return best * HOP / LISTEN_RATE if self._similarity[best] > LEAKING else None


def _ripple(window: Samples) -> Samples:
    spectrum = np.log(np.abs(np.fft.rfft(window * _TAPER)) + 1e-4)
    ripple = (spectrum - np.convolve(spectrum, _ENVELOPE, "same"))[_BAND]
    return np.asarray(ripple / (np.linalg.norm(ripple) + 1e-6), np.float32)
