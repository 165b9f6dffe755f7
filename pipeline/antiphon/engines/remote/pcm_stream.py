"""Turns a response body, raw PCM or WAV, into mono samples as its bytes arrive."""

import re
import struct
from collections.abc import Mapping
from typing import Self

import numpy as np

from antiphon.audio.pcm import Samples, from_pcm16, silence

DEFAULT_RATE = 24_000
SNIFF = 12  # bytes that tell the formats apart
MP3_SYNC = rb"\xff[\xfb\xf3\xe3]"  # also a possible sample, so it counts only if the next frame repeats it
MP3_SNIFF = 1444
OTHER_TYPES = re.compile(r"^text/|json|mpeg|mp3|mp4|aac|ogg|opus|flac|webm|law|basic|pcm[au]")
OTHER_OPENINGS = {
    "JSON": rb'\s*\[?\{\s*"[ -~]{4}',
    "a web page": rb"\s*<(?i:!doctype|html)",
    "an event stream": rb"(data|event): ",
    "MP3": rb"ID3[\x02-\x04]\x00|(" + MP3_SYNC + rb").{20,1440}\1",
    "Ogg": rb"OggS",
    "FLAC": rb"fLaC",
}
LONGEST_HEADER = 2**17
WAV_PCM, WAV_FLOAT, WAV_EXTENSIBLE = 1, 3, 0xFFFE


class NotPcmError(Exception):
    """Its text says what the body holds instead."""


class PcmStream:
    def __init__(self, headers: Mapping[str, str], usual_rate: int = DEFAULT_RATE) -> None:
        content_type = headers.get("Content-Type", "").lower()
        self.rate = _number(headers.get("x-audio-sample-rate"), content_type, "rate") or usual_rate
        self._channels = _number(headers.get("x-audio-channels"), content_type, "channels") or 1
        self._media_type = content_type.partition(";")[0]
        self._is_float = False
        self._pending = b""
        self._has_begun = False
        self._left: int | None = None  # bytes of audio to come, if a WAV header promised a number

    @classmethod
    def of_event(cls, event: Mapping[str, object], headers: Mapping[str, str], usual_rate: int) -> Self:
        """For audio that comes in server-sent events, which may state its format themselves."""
        names = {"sample_rate": "x-audio-sample-rate", "channels": "x-audio-channels"}
        return cls(
            {header: str(event.get(key) or headers.get(header, "")) for key, header in names.items()},
            usual_rate,
        )

    def push(self, data: bytes) -> Samples:
        self._pending += data
        if not (self._has_begun or self._begin()):
            return silence(0)
        usable = self._pending[: self._left]
        whole = len(usable) - len(usable) % (self._channels * (4 if self._is_float else 2))
        usable, self._pending = usable[:whole], usable[whole:]
        if self._left is not None:
            self._left -= whole
        samples = (
            np.nan_to_num(np.frombuffer(usable, "<f4")).clip(-1, 1) if self._is_float else from_pcm16(usable)
        )
        return np.asarray(samples.reshape(-1, self._channels).mean(axis=1), np.float32)

    def _begin(self) -> bool:
        if len(self._pending) < (MP3_SNIFF if re.match(MP3_SYNC, self._pending) else SNIFF):
            return False
        for name, opening in OTHER_OPENINGS.items():
            if re.match(opening, self._pending, re.DOTALL):
                raise NotPcmError(name)
        if self._pending.startswith(b"RIFF"):
            if not self._read_wav_header():
                return False
        elif OTHER_TYPES.search(self._media_type):
            raise NotPcmError(self._media_type)
        if not (4000 <= self.rate <= 384_000 and 1 <= self._channels <= 8):
            raise NotPcmError(f"{self._channels} channels at {self.rate} Hz")
        self._has_begun = True
        return True

    def _read_wav_header(self) -> bool:
        at = SNIFF
        while len(self._pending) >= at + 8:
            name, size = struct.unpack_from("<4sI", self._pending, at)
            at += 8
            if name == b"data":
                self._pending = self._pending[at:]
                self._left = size or None  # a streaming server cannot know, and writes zero or the maximum
                return True
            if name == b"fmt " and len(self._pending) >= at + size:
                self._read_wav_format(self._pending[at : at + size].ljust(26, b"\0"))
            at += size + size % 2
            if at > LONGEST_HEADER:
                raise NotPcmError("a WAV header that does not end")
        return False

    def _read_wav_format(self, chunk: bytes) -> None:
        coding, self._channels, self.rate, bits, extended = struct.unpack_from("<HHI6xH8xH", chunk)
        coding = extended if coding == WAV_EXTENSIBLE else coding
        if (coding, bits) not in ((WAV_PCM, 16), (WAV_FLOAT, 32)):
            raise NotPcmError(f"{bits}-bit WAV of format {coding}")
        self._is_float = coding == WAV_FLOAT


def _number(header: str | None, content_type: str, parameter: str) -> int | None:
    found = re.match(r"(\d{1,9})", header or "") or re.search(rf'{parameter}="?(\d{{1,9}})', content_type)
    return int(found[1]) if found else None
