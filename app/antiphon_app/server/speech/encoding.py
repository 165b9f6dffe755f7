"""The audio formats of OpenAI's speech route, each written as its samples arrive."""

import struct
from typing import Literal, Protocol

import av

from antiphon.audio.pcm import CALL_RATE, Samples, silence, to_pcm16, to_wav

Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]

MEDIA_TYPES: dict[Format, str] = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
# FFmpeg's container and codec. Left alone, it would hold back a second of Ogg.
_FFMPEG: dict[Format, tuple[str, str, dict[str, str]]] = {
    "mp3": ("mp3", "libmp3lame", {"id3v2_version": "0", "write_xing": "0"}),
    "opus": ("ogg", "libopus", {"page_duration": "40000"}),
    "aac": ("adts", "aac", {}),
    "flac": ("flac", "flac", {"metadata_header_padding": "0"}),
}
BIT_RATE = 64_000
_UNKNOWN_LENGTH = struct.pack("<I", 0xFFFFFFFF)


class FileEncoder(Protocol):
    def push(self, samples: Samples) -> bytes: ...

    def finish(self) -> bytes: ...


def encoder_for(name: Format) -> FileEncoder:
    if name in _FFMPEG:
        return _Compressed(*_FFMPEG[name])
    header = to_wav(silence(0), CALL_RATE)
    return _Plain(header[:4] + _UNKNOWN_LENGTH + header[8:-4] + _UNKNOWN_LENGTH if name == "wav" else b"")


class _Plain:
    def __init__(self, header: bytes) -> None:
        self._header = header

    def push(self, samples: Samples) -> bytes:
        header, self._header = self._header, b""
        return header + to_pcm16(samples)

    def finish(self) -> bytes:
        return b""


class _Pipe:
    """A file that FFmpeg cannot seek in, so that it never goes back to what has been sent."""

    def __init__(self) -> None:
        self._written = b""

    def write(self, data: bytes) -> int:
        self._written += data
        return len(data)

    def drain(self) -> bytes:
        written, self._written = self._written, b""
        return written


class _Compressed:
    def __init__(self, container: str, codec: str, options: dict[str, str]) -> None:
        self._pipe = _Pipe()
        self._container = av.open(self._pipe, "w", container, {**options, "flush_packets": "1"})
        stream = self._container.add_stream(codec, CALL_RATE, layout="mono", bit_rate=BIT_RATE)
        assert isinstance(stream, av.AudioStream)
        self._stream = stream
        self._position = 0

    def push(self, samples: Samples) -> bytes:
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = CALL_RATE, self._position
        self._position += len(samples)
        self._container.mux(self._stream.encode(frame))
        return self._pipe.drain()

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return self._pipe.drain()
