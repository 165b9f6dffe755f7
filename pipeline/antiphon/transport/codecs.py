"""Between a call's samples and the protocol's audio formats. Each object converts one continuous stream."""

from collections.abc import Iterator
from typing import Literal

from antiphon.audio.g711 import A_LAW, MU_LAW, TELEPHONE_RATE
from antiphon.audio.pcm import CALL_RATE, Samples, from_pcm16, to_pcm16
from antiphon.audio.resample import Resampler

Format = Literal["audio/pcm", "audio/pcmu", "audio/pcma"]

_LAWS = {"audio/pcmu": MU_LAW, "audio/pcma": A_LAW}


class AudioReader:
    def __init__(self, format: Format) -> None:
        self.format = format
        self._law = _LAWS.get(format)
        self._resampler = Resampler(TELEPHONE_RATE, CALL_RATE)
        self._half_sample = b""

    def seconds_in(self, data: bytes) -> float:
        return len(data) / (TELEPHONE_RATE if self._law else 2 * CALL_RATE)

    def read(self, data: bytes) -> Iterator[Samples]:
        """A second at a time, since a message may hold many minutes."""
        if self._law:
            for at in range(0, len(data), TELEPHONE_RATE):
                yield self._resampler.push(self._law.decode(data[at : at + TELEPHONE_RATE]))
            return
        data = self._half_sample + data
        whole = len(data) // 2 * 2
        self._half_sample = data[whole:]
        for at in range(0, whole, 2 * CALL_RATE):
            yield from_pcm16(data[at : min(at + 2 * CALL_RATE, whole)])


class AudioWriter:
    def __init__(self, format: Format) -> None:
        self.format = format
        self._law = _LAWS.get(format)
        self._resampler = Resampler(CALL_RATE, TELEPHONE_RATE)

    def write(self, samples: Samples) -> bytes:
        return self._law.encode(self._resampler.push(samples)) if self._law else to_pcm16(samples)

    def finish(self) -> bytes:
        return self._law.encode(self._resampler.flush()) if self._law else b""
