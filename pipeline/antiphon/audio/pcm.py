"""Mono float samples, and their 16-bit form on the wire."""

import io
import math
import wave

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

LISTEN_RATE = 16_000  # what every listening model expects
CALL_RATE = 24_000  # what a call carries, both ways

# As arrays, which NumPy does not have to convert for every packet.
_FULL_SCALE, _LOWEST, _HIGHEST = (np.array(value, np.float32) for value in (32768, -32768, 32767))
_PCM16 = np.dtype("<i2")


def silence(count: int) -> Samples:
    return np.zeros(count, np.float32)


def from_pcm16(data: bytes) -> Samples:
    return np.frombuffer(data, _PCM16).astype(np.float32) / _FULL_SCALE


def to_pcm16(samples: Samples) -> bytes:
    scaled = np.rint(samples * _FULL_SCALE)
    bounded: Samples = np.minimum(np.maximum(scaled, _LOWEST), _HIGHEST)  # np.clip takes twice as long
    return bounded.astype(_PCM16).tobytes()


def to_wav(samples: Samples, rate: int) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(to_pcm16(samples))
    return buffer.getvalue()


def level_db(samples: Samples) -> float:
    """RMS level against full scale; digital silence reads -100."""
    return 10 * math.log10(float(samples.dot(samples)) / max(len(samples), 1) + 1e-10)
