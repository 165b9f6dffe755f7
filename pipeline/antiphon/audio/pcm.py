"""Mono float samples, and their 16-bit form on the wire."""

import io
import math
import wave

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

LISTEN_RATE = 16_000  # what every listening model expects
CALL_RATE = 24_000  # what a call carries, both ways


def silence(count: int) -> Samples:
    return np.zeros(count, np.float32)


def from_pcm16(data: bytes) -> Samples:
    return np.frombuffer(data, "<i2").astype(np.float32) / np.float32(32768)


def to_pcm16(samples: Samples) -> bytes:
    scaled = np.rint(samples * 32768)
    return (
        np.minimum(np.maximum(scaled, -32768), 32767).astype("<i2").tobytes()
    )  # np.clip takes twice as long


def to_wav(samples: Samples, rate: int) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(to_pcm16(samples))
    return buffer.getvalue()


def level_db(samples: Samples) -> float:
    """RMS level against full scale; digital silence reads -100."""
    return 10 * math.log10(float(samples @ samples) / max(len(samples), 1) + 1e-10)
