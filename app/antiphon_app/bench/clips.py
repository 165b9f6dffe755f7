"""What the caller says: a folder of recordings, each with its words and the edges of its speech."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from antiphon.audio.files import read_audio
from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.errors import AudioError
from antiphon.listen.vad.silero import Silero
from antiphon.text_files import read_text
from antiphon_app.bench.speech_bounds import speech_bounds

MANIFEST = "manifest.jsonl"
SUFFIXES = ".wav .w64 .aif .aiff .au .caf .flac .mp3 .aac .ogg .oga .opus .mka .webm .m4a .mp4 .wma .amr"


@dataclass(frozen=True)
class Clip:
    name: str
    text: str | None
    audio: Samples
    start_s: float
    end_s: float


class Row(msgspec.Struct):
    file: str
    text: str | None = None
    speech_start_s: float | None = None
    speech_end_s: float | None = None
    turn_end_s: float | None = None


def read_clips(folder: Path, most: int | None = None) -> list[Clip]:
    """At most `most` of the recordings, spread evenly over the folder."""
    try:
        rows = _manifest(folder / MANIFEST) if (folder / MANIFEST).exists() else _listing(folder)
        if most and most < len(rows):
            rows = [rows[i * len(rows) // most] for i in range(most)]
        for row in rows:
            row.text = row.text or _text_beside(folder / row.file)
    except OSError as error:
        problem = f"cannot read {error.filename} ({error.strerror})"
        raise AudioError(f"{problem}; name a folder of recordings") from None
    if not rows:
        raise AudioError(f"{folder} holds no recordings; add WAV, FLAC, MP3, Ogg, WebM or M4A files")
    return [make_clip(row, read_audio(folder / row.file, CALL_RATE)) for row in rows]


def make_clip(row: Row, audio: Samples) -> Clip:
    start, end = row.speech_start_s, row.turn_end_s or row.speech_end_s
    if start is None or end is None:
        if (found := speech_bounds(audio, _silero())) is None:
            raise AudioError(f"no speech was found in {row.file}; remove it, or give its edges in {MANIFEST}")
        start, end = found[0] if start is None else start, found[1] if end is None else end
    if not 0 <= start < end <= len(audio) / CALL_RATE + 0.05:
        raise AudioError(f"{row.file} has no speech from {start:g} to {end:g} s; correct {MANIFEST}")
    return Clip(row.file, row.text, audio, start, end)


_silero = cache(Silero)


def _manifest(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            rows += [msgspec.json.decode(line, type=Row)] if line.strip() else []
        except msgspec.DecodeError as error:
            example = '{"file": "a.wav", "text": "Hello"}'
            raise AudioError(f"{path}, line {number}: {error}; write each as {example}") from None
    return rows


def _listing(folder: Path) -> list[Row]:
    names = sorted(path.name for path in folder.iterdir() if path.suffix.lower() in SUFFIXES.split())
    return [Row(name) for name in names if not name.startswith(".")]


def _text_beside(recording: Path) -> str | None:
    path = recording.parent / f"{recording.stem}.txt"
    return read_text(path).strip() if path.is_file() else None
