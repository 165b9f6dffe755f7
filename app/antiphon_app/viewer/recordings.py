"""Finds the recording that a record names. A record is only a line of text, so the name is not trusted."""

import re
from pathlib import Path

NAME = re.compile(r"recordings/(\w[\w.-]*\.wav)", re.ASCII)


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
