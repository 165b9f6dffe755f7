"""Reads whatever people record, through FFmpeg's decoders."""

import io
import os
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from antiphon.audio.pcm import Samples, level_db
from antiphon.audio.truncation import ends_early, stated_seconds
from antiphon.errors import AudioError

LONGEST_MINUTES = 30

# Formats that hold their own audio. Playlists and the like, which open other files, are left out.
_CONTAINERS = "wav,w64,aiff,au,caf,flac,mp3,aac,ogg,matroska,mov,asf,amr"
_CODEC_PADDING_S = 0.25  # how far a whole recording may fall short of its stated length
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
    try:
        # FFmpeg gets a file without a name, in which it would look for a URL, a pattern or a format.
        with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
            return _mix_down(_read_channels(file if file.seekable() else io.BytesIO(file.read()), rate))
    except _UnusableError as error:
        problem = str(error)
    except FileNotFoundError:
        problem = "does not exist; check the path"
    except OSError as error:
        problem = f"cannot be read ({error.strerror}); check the path and its permissions"
        if os.path.isdir(path):  # noqa: PTH112  (Path.is_dir can raise the same error again)
            problem = "is a folder; name a recording inside it"
    raise _refusal(path, problem)


def decode_audio(data: bytes, rate: int) -> Samples:
    """Like `read_audio`, for an upload."""
    try:
        return _mix_down(_read_channels(io.BytesIO(data), rate))
    except _UnusableError as error:
        raise AudioError(f"the file {error}") from None


def read_speech(path: Path, rate: int) -> Samples:
    """Like `read_audio`, but never silent, and at a level that voice detection works on."""
    samples = read_audio(path, rate)
    samples -= samples.mean()  # an offset is not sound
    blocks = np.array_split(samples, max(1, len(samples) * 10 // rate))
    levels = sorted(map(level_db, blocks))
    if levels[-1] < _SILENT_DB:
        raise _refusal(path, "is silent; check the microphone and record it again")
    # The third loudest tenth of a second is within a word, even beside the click of a button.
    level = levels[-3:][0]
    gain = 10 ** ((_NORMAL_DB - level) / 20) if _SILENT_DB < level < _QUIET_DB else 1
    if level > 0:  # a float file may hold any scale
        gain = 1 / float(np.abs(samples).max())
    samples *= gain
    return samples.clip(-1, 1)


def _refusal(path: Path, problem: str) -> AudioError:
    name = str(path)
    return AudioError(f"{name if name.isprintable() else ascii(name)} {problem}")


def _read_channels(file: BinaryIO, rate: int) -> Samples:
    """The samples, a column for each channel."""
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
            channels = _decode(container, rate)
    except (av.FFmpegError, ValueError):
        raise _UnusableError(_NOT_AUDIO) from None
    if not np.isfinite(channels).all():
        raise _UnusableError("holds samples that are not numbers; export it again as 16-bit WAV")
    return channels


def _decode(container: InputContainer, rate: int) -> Samples:
    converter = av.AudioResampler("flt", rate=rate)
    frames: list[av.AudioFrame] = []
    seconds, is_damaged = 0.0, False
    for packet in container.demux(container.streams.audio[0]):
        try:
            decoded = packet.decode()
        except av.InvalidDataError:
            is_damaged = True  # or just a tag among the audio: the length will tell
            continue
        for frame in decoded:
            seconds += frame.samples / frame.sample_rate
            if seconds > 60 * LONGEST_MINUTES:
                raise _UnusableError(f"is longer than {LONGEST_MINUTES} minutes; cut it shorter")
            frames += converter.resample(frame)
    stated = stated_seconds(container)
    if (stated and seconds < stated - _CODEC_PADDING_S) or (is_damaged and not stated):
        raise _UnusableError(_CUT_OFF)
    frames += converter.resample(None)
    if not frames:
        raise _UnusableError(_EMPTY)
    pieces = [frame.to_ndarray().reshape(frame.samples, -1) for frame in frames]
    return np.concatenate(pieces, dtype=np.float32)


def _mix_down(channels: Samples) -> Samples:
    """The mean of the channels in use, after turning over any whose phase would cancel the loudest."""
    if channels.shape[1] == 1:
        return channels[:, 0]
    covariance = np.cov(channels, rowvar=False, bias=True)
    power = covariance.diagonal()
    signs = np.where(covariance[power.argmax()] < 0, -1, 1) * (power >= power.max() * _UNUSED_CHANNEL)
    mono: Samples = channels @ (signs / np.count_nonzero(signs)).astype(np.float32)
    return mono
