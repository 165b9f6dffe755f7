"""Tells a recording that was cut off from one that was streamed. FFmpeg plays both without complaint."""

import os
from typing import BinaryIO

import av
from av.container import InputContainer

_UNKNOWN_WAV_SIZE = 0x7FFF0000  # writers that cannot seek back leave zero, or some size above this
_LONGEST_OGG_PAGE = 65_307
_OGG_HEADER = 27


def stated_seconds(container: InputContainer) -> float | None:
    """The length that the recording's header promises, where that is no guess."""
    stream, kind = container.streams.audio[0], container.format.name
    if kind.startswith("matroska") and container.duration and len(container.streams) == 1:
        return (container.duration - (container.start_time or 0)) / av.time_base
    # An MP3 starts late when it has the encoder's header, which also counts its frames.
    is_counted = kind.startswith(("flac", "mov", "aiff")) or (kind == "mp3" and stream.start_time)
    if is_counted and stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return None


def ends_early(file: BinaryIO) -> bool:
    """Whether a WAV or Ogg file stops inside its data. FFmpeg takes their length from what is there."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    magic = file.read(12)
    if magic.startswith(b"RIFF"):
        return _wav_ends_early(file, size)
    if magic.startswith(b"OggS"):
        file.seek(max(0, size - _LONGEST_OGG_PAGE))
        tail = file.read()
        return _is_partial_ogg_page(tail[tail.rfind(b"OggS\0") :])
    return False


def _wav_ends_early(file: BinaryIO, size: int) -> bool:
    while len(header := file.read(8)) == 8:
        length = int.from_bytes(header[4:], "little")
        if header.startswith(b"data"):
            # Some writers count their own header as data.
            return length < _UNKNOWN_WAV_SIZE and length > size
        file.seek(length + length % 2, os.SEEK_CUR)
    return False


def _is_partial_ogg_page(page: bytes) -> bool:
    if len(page) < _OGG_HEADER:
        return True
    body = _OGG_HEADER + page[_OGG_HEADER - 1]
    return len(page) < body + sum(page[_OGG_HEADER:body])
