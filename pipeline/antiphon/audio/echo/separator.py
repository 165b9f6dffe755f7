"""Tells the user from the echo, frequency by frequency, on a path whose delay is known.

AEC3 alone lets a reverberant room through and crushes a user who is no louder than the echo. So whatever
stands clear of the predicted echo is taken from the microphone itself, and only that counts as the user.
"""

import math
from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from antiphon.audio.echo.canceller import Canceller
from antiphon.audio.echo.spectrum import TAIL, EchoSpectrum
from antiphon.audio.pcm import Samples, level_db, silence

FRAME = 160
LEAD = 3 * FRAME  # the playback comes this far ahead of its echo, in case the delay is a little off
_WINDOW = 3 * FRAME
HISTORY = _WINDOW + (TAIL - 1) * FRAME

_CANCELLER_LAG = 128
_TAPER = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)
_SYNTHESIS = _TAPER * FRAME / (_TAPER @ _TAPER)

# Ratios of power to the predicted echo.
_KEPT_ABOVE = 3.0  # at one frequency
_USER_ABOVE = 30.0  # over the frequencies that were kept
_USER_AT_LEAST = 0.02  # against the whole echo; until that is learnt, the user must outshout it

_RING = 0.92  # of the echo's power, each frame: low notes ring longer than the rest of a room
_USER_HOLD = 20  # frames


class Separator:
    def __init__(self, history: Samples) -> None:
        """Start from the last HISTORY samples of the playback."""
        windows = sliding_window_view(history, _WINDOW)[::-FRAME]
        self._spectrum = EchoSpectrum(np.abs(np.fft.rfft(windows * _TAPER)) ** 2)
        self._canceller = Canceller()
        self._played = history[-_WINDOW:]
        self._evidence: deque[tuple[float, float]] = deque(maxlen=_WINDOW // FRAME)
        self._since_user = _USER_HOLD
        self.clear()

    @property
    def learnt(self) -> bool:
        return self._spectrum.learnt

    def clear(self) -> None:
        """Forget the audio on its way through, but not the room."""
        self._heard = silence(_WINDOW + _CANCELLER_LAG)
        self._cancelled = silence(_WINDOW)
        self._cleaned = silence(_WINDOW)
        self._evidence.clear()
        self._ringing = 0.0

    def process(self, heard: Samples, played: Samples) -> tuple[Samples, float]:
        """Return a cleaned frame, 28 ms late, and a level that it exceeds only if the user is in it."""
        self._heard = slide(self._heard, heard)
        self._played = slide(self._played, played)
        self._cancelled = slide(self._cancelled, self._canceller.process(heard, played))
        spectra = np.fft.rfft(np.stack([self._heard[:_WINDOW], self._played, self._cancelled]) * _TAPER)
        heard_power, played_power = np.abs(spectra[:2]) ** 2

        echo = self._spectrum.predict(played_power)
        keep = np.maximum(0, 1 - _KEPT_ABOVE * echo / (heard_power + 1e-12))
        total = float(echo.sum())
        self._ringing = max(total, self._ringing * _RING)
        least = _USER_AT_LEAST * self._ringing if self.learnt else total
        self._evidence.append((float(keep**2 @ heard_power), _USER_ABOVE * float(keep**2 @ echo) + least))
        kept, allowed = map(sum, zip(*self._evidence, strict=True))
        user_db = 10 * math.log10((kept + 1e-12) / (allowed + 1e-12))

        self._since_user = 0 if user_db > 0 else self._since_user + 1
        self._spectrum.learn(heard_power, user_speaks=self._since_user < _USER_HOLD)

        mixed = np.fft.irfft(keep * spectra[0] + (1 - keep) * spectra[2])
        self._cleaned = slide(self._cleaned, silence(FRAME))
        self._cleaned += mixed * _SYNTHESIS
        frame = self._cleaned[:FRAME]
        return frame, level_db(frame) + min(-user_db, 6)


def slide(window: Samples, frame: Samples) -> Samples:
    return np.concatenate([window[len(frame) :], frame])
