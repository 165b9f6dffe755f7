"""Reads whatever people record, through FFmpeg's decoders."""

from pathlib import Path

import av
import numpy as np

from antiphon.audio.pcm import Samples


def read_audio(path: Path, rate: int) -> Samples:
    """The recording as mono samples at `rate`."""
    with av.open(str(path)) as container:
        converter = av.AudioResampler("flt", "mono", rate)
        frames = [out for frame in (*container.decode(audio=0), None) for out in converter.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames], dtype=np.float32)
