"""Finds the recording that a record names. A record is only a line of text, so the name is not trusted."""

import io
import re
import wave
from pathlib import Path
from typing import NamedTuple

from antiphon_app.report.turns import TracedTurn

NAME = re.compile(r"recordings/(\w[\w.-]*\.wav)", re.ASCII)
MARGIN_MS = 300


class Clip(NamedTuple):
    wav: bytes
    zero_ms: float  # where the turn's zero lies in it


def find_recording(folder: Path, name: str) -> Path | None:
    """The WAV file, if it lies directly in the folder's `recordings` and is not a link out of there."""
    if not (match := NAME.fullmatch(name)):
        return None
    try:
        recordings = (folder / "recordings").resolve()
        path = (recordings / match[1]).resolve(strict=True)
        return path if path.parent == recordings and path.is_file() else None
    except (OSError, RuntimeError):  # before Python 3.13, a loop of links is a RuntimeError
        return None


def clip_of(turn: TracedTurn, folder: Path, most_bytes: int) -> Clip | None:
    """The turn's own stretch of its call's recording."""
    if not (turn.recording and (path := find_recording(folder, turn.recording.file))):
        return None
    zero_ms, (first_ms, last_ms), clip = turn.recording.zero_ms, turn.extent_ms, io.BytesIO()
    try:
        with wave.open(str(path)) as whole:
            per_ms = whole.getframerate() / 1000
            start = max(round((zero_ms + first_ms - MARGIN_MS) * per_ms), 0)
            count = min(round((zero_ms + last_ms + MARGIN_MS) * per_ms), whole.getnframes()) - start
            if not 0 < count * whole.getnchannels() * whole.getsampwidth() <= most_bytes:
                return None
            whole.setpos(start)
            with wave.open(clip, "wb") as part:
                part.setparams(whole.getparams())
                part.writeframes(whole.readframes(count))
    except (OSError, EOFError, wave.Error):
        return None
    return Clip(clip.getvalue(), zero_ms - start / per_ms)
