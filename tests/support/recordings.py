"""Recorded human speech, for the tests that can use it. It is not part of the repository."""

import json
import os
from pathlib import Path

import pytest

from antiphon.audio.files import read_audio

VARIABLE = "TEST_SPEECH_DIR"


def speech_folder():
    """In CI a missing folder is a failure, so that it is noticed, unless the variable says `none`."""
    given = os.environ.get(VARIABLE)
    if given == "none" or not (given or os.environ.get("CI")):
        pytest.skip(f"set {VARIABLE} to a folder of recorded speech")
    if not (given and Path(given).is_dir()):
        pytest.fail(f"{VARIABLE} names no folder; set it to one of recorded speech, or to `none`")
    return Path(given)


def recordings(name, rate=16_000, most=None):
    """A set's (manifest row, samples) pairs, at most `most` of them, spread evenly."""
    folder = speech_folder() / name
    manifest = folder / "manifest.jsonl"
    rows = [json.loads(line) for line in manifest.read_text("utf-8").splitlines()]
    if most and most < len(rows):
        rows = [rows[i * len(rows) // most] for i in range(most)]
    return [(row, read_audio(folder / row["file"], rate)) for row in rows]
