"""Reads whatever people record, through FFmpeg's decoders."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from antiphon.audio.pcm import LISTEN_RATE, Samples, level_db
from antiphon.audio.truncation import ends_early, stated_seconds
from antiphon.errors import AudioError

LONGEST_MINUTES = 30

# Formats that hold their own audio. Playlists and the like, which open other files, are left out.
_CONTAINERS = "wav,w64,aiff,au,caf,flac,mp3,aac,ogg,matroska,mov,asf,amr"
_CODEC_PADDING_S = 0.25  # how far a whole recording may fall short of its stated length
_BLOCK_S = 60
_HIGHEST_RATE = 768_000
_UNUSED_CHANNEL = 1e-4  # 40 dB below the loudest

_SILENT_DB = -88  # the dither in a 16-bit file's last bit
_QUIET_DB = -30
_NORMAL_DB = -20

_CUT_OFF = "is cut off or damaged; copy or record it again"
_NOT_AUDIO = "is not audio, or is cut off; use a whole WAV, FLAC, MP3, Ogg, WebM or M4A file"
_EMPTY = "is empty; record it again"


class _UnusableError(Exception):
    """What is wrong with a file and what to do about it, as the rest of a sentence that names it."""


def read_audio(path: Path, rate: int) -> Samples:
    """The recording as mono samples at `rate`."""
    return np.concatenate(list(read_blocks(path, rate)))


def read_blocks(path: Path, rate: int) -> Iterator[Samples]:
    """Like `read_audio`, a minute at a time. That a file is cut off may show only at its end."""
    try:
        # FFmpeg gets a file without a name, in which it would look for a URL, a pattern or a format.
        with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
            yield from _blocks(file if file.seekable() else io.BytesIO(file.read()), rate)
            return
    except _UnusableError as error:
        problem = str(error)
    except FileNotFoundError:
        problem = "does not exist; check the path"
    except OSError as error:
        problem = f"cannot be read ({error.strerror}); check the path and its permissions"
        if os.path.isdir(path):  # noqa: PTH112  (Path.is_dir can raise the same error again)
            problem = "is a folder; name a recording inside it"
    raise _refusal(path, problem)


def decode_blocks(data: bytes, rate: int) -> Iterator[Samples]:
    """Like `read_blocks`, for an upload."""
    try:
        yield from _blocks(io.BytesIO(data), rate)
    except _UnusableError as error:
        raise AudioError(f"the file {error}") from None


def read_speech(path: Path, rate: int) -> Samples:
    """Like `read_audio`, but never silent, and at a level that voice detection works on."""
    return as_speech(read_audio(path, rate), rate, path)


def as_speech(samples: Samples, rate: int, path: Path) -> Samples:
    if _levels(samples - samples.mean(), rate)[-1] < _SILENT_DB:
        raise _refusal(path, "is silent; check the microphone and record it again")
    return at_speech_level(samples, rate)


def at_speech_level(samples: Samples, rate: int = LISTEN_RATE) -> Samples:
    centred: Samples = samples - samples.mean()  # an offset is not sound
    # The third loudest tenth of a second is within a word, even beside the click of a button.
    level = _levels(centred, rate)[-3:][0]
    gain = 10 ** ((_NORMAL_DB - level) / 20) if _SILENT_DB < level < _QUIET_DB else 1
    if level > 0:  # a float file may hold any scale
        gain = 1 / float(np.abs(centred).max())
    return (centred * gain).clip(-1, 1)


def _levels(samples: Samples, rate: int) -> list[float]:
    return sorted(map(level_db, np.array_split(samples, max(1, len(samples) * 10 // rate))))


def _refusal(path: Path, problem: str) -> AudioError:
    name = str(path)
    return AudioError(f"{name if name.isprintable() else ascii(name)} {problem}")


def _blocks(file: BinaryIO, rate: int) -> Iterator[Samples]:
    if not file.read(1):
        raise _UnusableError(_EMPTY)
    if ends_early(file):
        raise _UnusableError(_CUT_OFF)
    file.seek(0)
    options = {"format_whitelist": _CONTAINERS}
    try:
        with av.open(file, "r", container_options=options, metadata_errors="replace") as container:
            if not container.streams.audio:
                raise _UnusableError("has no audio track; name a recording")
            yield from _decode(container, rate)
    except (av.FFmpegError, ValueError):
        raise _UnusableError(_NOT_AUDIO) from None


def _decode(container: InputContainer, rate: int) -> Iterator[Samples]:
    converter = av.AudioResampler("flt", rate=rate)
    pieces: list[Samples] = []
    held = 0
    seconds, is_damaged = 0.0, False
    for packet in container.demux(container.streams.audio[0]):
        try:
            decoded = packet.decode()
        except av.InvalidDataError:
            is_damaged = True  # or just a tag among the audio: the length will tell
            continue
        for frame in decoded:
            if not 1000 <= frame.sample_rate <= _HIGHEST_RATE:  # the resampler's filter grows with the ratio
                raise _UnusableError(_NOT_AUDIO)
            seconds += frame.samples / frame.sample_rate
            if seconds > 60 * LONGEST_MINUTES:
                raise _UnusableError(f"is longer than {LONGEST_MINUTES} minutes; cut it shorter")
            if held > _BLOCK_S * rate:
                yield _mix_down(pieces)
                pieces, held = [], 0
            pieces += (converted := _copies(converter.resample(frame)))
            held += sum(map(len, converted))
    stated = stated_seconds(container)
    if (stated and seconds < stated - _CODEC_PADDING_S) or (is_damaged and not stated):
        raise _UnusableError(_CUT_OFF)
    if not (pieces := pieces + _copies(converter.resample(None))):
        raise _UnusableError(_EMPTY)
    yield _mix_down(pieces)


def _copies(frames: list[av.AudioFrame]) -> list[Samples]:
    """A column for each channel. A frame itself may hold on to many times its samples' size."""
    return [frame.to_ndarray().reshape(frame.samples, -1).astype(np.float32) for frame in frames]


def _mix_down(pieces: list[Samples]) -> Samples:
    """The mean of the channels in use, after turning over any whose phase would cancel the loudest."""
    channels = np.concatenate(pieces)
    if not np.isfinite(channels).all():
        raise _UnusableError("holds samples that are not numbers; export it again as 16-bit WAV")
    if channels.shape[1] == 1:
        return channels[:, 0]
    covariance = np.cov(channels, rowvar=False, bias=True)
    power = covariance.diagonal()
    signs = np.where(covariance[power.argmax()] < 0, -1, 1) * (power >= power.max() * _UNUSED_CHANNEL)
    mono: Samples = channels @ (signs / np.count_nonzero(signs)).astype(np.float32)
    return mono
