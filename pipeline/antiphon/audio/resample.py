"""Rate conversion with FFmpeg's resampler, which holds back 1 ms where soxr's holds 20 to 40."""

import av
import numpy as np

from antiphon.audio.pcm import Samples, silence

_REACH = 24  # input samples to each side, so 1 ms is held back


def _phases() -> Samples:
    """Two low-pass filters, for the two samples that come out for each three that go in."""
    distance = np.arange(-_REACH, _REACH + 2)[:, None] - [0, 1.5]
    taps = np.sinc(0.97 * 2 / 3 * distance) * np.i0(9 * np.sqrt(1 - np.minimum((distance / _REACH) ** 2, 1)))
    return np.asarray(taps / taps.sum(axis=0), np.float32)


_PHASES = _phases()


class Resampler:
    """Converts one continuous stream, so that the edges of its pieces do not click."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._source_rate = source_rate
        # By default each one starts a thread for every core, and hands its few samples to them.
        self._converter = av.AudioResampler("flt", "mono", target_rate, threads=1)

    def push(self, samples: Samples) -> Samples:
        if not len(samples):
            return samples
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32)[None], "flt", "mono")
        frame.sample_rate = self._source_rate
        return self._convert(frame)

    def flush(self) -> Samples:
        """End the stream and return what was held back."""
        return self._convert(None)

    def _convert(self, frame: av.AudioFrame | None) -> Samples:
        pieces = [out.to_ndarray()[0] for out in self._converter.resample(frame)]
        return np.concatenate(pieces, dtype=np.float32) if pieces else silence(0)


class CallToListen:
    """From 24 kHz to 16 kHz, as `Resampler` does it. Every packet of every call comes this way, and on so
    few samples one small matrix product takes a quarter of the time."""

    def __init__(self) -> None:
        self._held = silence(_REACH)

    def due(self, count: int) -> int:
        """How many samples would come out if `count` went in."""
        return 2 * max(0, (len(self._held) + count - len(_PHASES)) // 3 + 1)

    def push(self, *pieces: Samples) -> Samples:
        audio = np.concatenate([self._held, *pieces], dtype=np.float32)
        steps = max(0, (len(audio) - len(_PHASES)) // 3 + 1)
        self._held = audio[3 * steps :]
        windows: Samples = np.ndarray((steps, len(_PHASES)), np.float32, audio, strides=(12, 4))
        filtered: Samples = windows.copy().dot(_PHASES)
        return filtered.ravel()


def resample(samples: Samples, source_rate: int, target_rate: int) -> Samples:
    resampler = Resampler(source_rate, target_rate)
    return np.concatenate([resampler.push(samples), resampler.flush()])
