"""Recorded human speech, for the tests that can use it. It is not part of the repository."""

import json
from pathlib import Path

import pytest

from antiphon.audio.files import read_audio

SPEECH = Path(__file__).resolve().parents[3] / "shared" / "speech"


def recordings(name, rate=16_000, most=None):
    """A set's (manifest row, samples) pairs, at most `most` of them, spread evenly."""
    manifest = SPEECH / name / "manifest.jsonl"
    if not manifest.exists():
        pytest.skip("no recorded speech at ../shared/speech")
    rows = [json.loads(line) for line in manifest.read_text("utf-8").splitlines()]
    if most and most < len(rows):
        rows = [rows[i * len(rows) // most] for i in range(most)]
    return [(row, read_audio(SPEECH / name / row["file"], rate)) for row in rows]
