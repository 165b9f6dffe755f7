"""Whisper's log-mel features, for a window no longer than the speech needs."""

import numpy as np
from numpy.typing import NDArray

from antiphon.audio.pcm import LISTEN_RATE, Samples

HOP = 160
FRAMES_PER_SECOND = LISTEN_RATE // HOP

_FULL_WINDOW_S = 30
_FFT = 400
_HANN = np.hanning(_FFT + 1)[:-1].astype(np.float32)


def mel_filters(bands: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    knee_hz, knee_mel, log_step = 1000, 15, np.log(6.4) / 27
    mels = np.linspace(0, knee_mel + np.log(LISTEN_RATE / 2 / knee_hz) / log_step, bands + 2)
    edges = knee_hz * np.where(mels < knee_mel, mels / knee_mel, np.exp(log_step * (mels - knee_mel)))
    low, peak, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    hz = np.fft.rfftfreq(_FFT, 1 / LISTEN_RATE)
    triangles = np.minimum((hz - low) / (peak - low), (high - hz) / (high - peak)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)


class LogMel:
    def __init__(self, bands: int) -> None:
        filters = mel_filters(bands)
        # Each filter covers a few bins. Summing only those keeps BLAS, whose threads would spin on
        # the other engines' cores, out of the way.
        band, self._bins = np.nonzero(filters)
        self._weights = filters[band, self._bins]
        self._starts = np.searchsorted(band, np.arange(bands))

    def window(self, audio: Samples, padding_s: float) -> NDArray[np.float32]:
        """`audio` and `padding_s` of silence, which is what tells Whisper that speech is over."""
        return self(audio, self.frames_in(len(audio) / LISTEN_RATE + padding_s))

    @staticmethod
    def frames_in(seconds: float) -> int:
        # Never as short as 2.56 s, where CTranslate2 can mistake the result for features.
        return int(min(max(seconds, 3), _FULL_WINDOW_S) * FRAMES_PER_SECOND)

    def __call__(self, audio: Samples, frames: int) -> NDArray[np.float32]:
        """The (bands, frames) features of `audio` and then silence, whose frames need no computing."""
        padded = np.pad(np.pad(audio, (0, _FFT)), (_FFT // 2, 0), "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::HOP][:frames]
        spectrum = np.fft.rfft(windows * _HANN)
        power = spectrum.real**2 + spectrum.imag**2
        mel = np.add.reduceat(power[:, self._bins] * self._weights, self._starts, axis=1)
        log_mel = np.full((len(self._starts), frames), -10, np.float32)
        log_mel[:, : len(mel)] = np.log10(np.maximum(mel.T, 1e-10))
        features: NDArray[np.float32] = (np.maximum(log_mel, log_mel.max() - 8) + 4) / 4
        return features
