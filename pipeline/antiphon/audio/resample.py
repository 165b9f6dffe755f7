"""Rate conversion with FFmpeg's resampler, which holds back 1 ms where soxr's holds 20 to 40."""

import av
import numpy as np

from antiphon.audio.pcm import Samples, silence


class Resampler:
    """Converts one continuous stream, so that the edges of its pieces do not click."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._source_rate = source_rate
        self._converter = av.AudioResampler("flt", "mono", target_rate)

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


def resample(samples: Samples, source_rate: int, target_rate: int) -> Samples:
    resampler = Resampler(source_rate, target_rate)
    return np.concatenate([resampler.push(samples), resampler.flush()])
