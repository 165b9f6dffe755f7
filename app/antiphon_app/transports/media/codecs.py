"""The codecs of a line. Each object converts one continuous stream, 20 ms at a time on the way out."""

from typing import Protocol

import av
import numpy as np

from antiphon.audio.g711 import A_LAW, MU_LAW, TELEPHONE_RATE, Law
from antiphon.audio.pcm import CALL_RATE, Samples, from_pcm16, silence, to_pcm16
from antiphon.audio.resample import Resampler

LAWS = {"PCMU": MU_LAW, "PCMA": A_LAW}
OPUS_BIT_RATE = 32_000


class Codec(Protocol):
    rate: int  # of its timestamps, and of the samples that it decodes to

    def decode(self, payload: bytes) -> Samples: ...

    def encode(self, frame: Samples) -> bytes:
        """`frame` is at the call's rate."""


class Narrowband:
    """G.711, or with no law 16-bit PCM, at 8 kHz."""

    rate = TELEPHONE_RATE

    def __init__(self, law: Law | None) -> None:
        self._law = law
        self._resampler = Resampler(CALL_RATE, TELEPHONE_RATE)

    def decode(self, payload: bytes) -> Samples:
        return self._law.decode(payload) if self._law else from_pcm16(payload[: len(payload) // 2 * 2])

    def encode(self, frame: Samples) -> bytes:
        samples = self._resampler.push(frame)
        # The first frame comes out short, and every packet must be whole.
        samples = np.concatenate(
            [silence(max(0, len(frame) * self.rate // CALL_RATE - len(samples))), samples]
        )
        return self._law.encode(samples) if self._law else to_pcm16(samples)


class Opus:
    rate = 48_000

    def __init__(self) -> None:
        self._decoder, self._encoder = (
            av.AudioCodecContext.create("libopus", "r"),
            av.AudioCodecContext.create("libopus", "w"),
        )
        for context, rate in ((self._decoder, self.rate), (self._encoder, CALL_RATE)):
            context.format, context.layout, context.sample_rate = "s16", "mono", rate
        self._encoder.bit_rate = OPUS_BIT_RATE
        self._encoder.options = {
            "application": "voip",
            "compression_level": "5",
            "fec": "1",
            "packet_loss": "5",
        }

    def decode(self, payload: bytes) -> Samples:
        try:
            frames = self._decoder.decode(av.Packet(payload)) if payload else []  # an empty one would end it
        except av.FFmpegError:
            frames = []
        return from_pcm16(b"".join(frame.to_ndarray().tobytes() for frame in frames))

    def encode(self, frame: Samples) -> bytes:
        plain = av.AudioFrame.from_ndarray(np.frombuffer(to_pcm16(frame), np.int16)[None], "s16", "mono")
        plain.sample_rate = CALL_RATE
        return b"".join(map(bytes, self._encoder.encode(plain)))


def codec_named(name: str) -> Codec:
    return Opus() if name.lower() == "opus" else Narrowband(LAWS[name.upper()])
