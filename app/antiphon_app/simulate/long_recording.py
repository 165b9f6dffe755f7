"""Transcribes a recording that is too long to hold in memory, or to play in real time."""

import asyncio
from collections.abc import Callable, Iterator
from pathlib import Path

from antiphon.audio.files import at_speech_level, read_blocks
from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.audio.pieces import regroup_at_pauses
from antiphon.engines.protocols import Asr
from antiphon.listen.vad.detector import FRAME, VoiceDetector
from antiphon.listen.vad.silero import Silero
from antiphon.scripts import joined

LONGEST_PIECE = 26 * LISTEN_RATE


async def transcribe_file(asr: Asr, path: Path, progress: Callable[[float], None]) -> str:
    """`progress` is told how many seconds of it are done."""
    text, seconds, pieces = "", 0.0, _pieces_of(path)
    while found := await asyncio.to_thread(next, pieces, None):
        piece, has_voice = found
        if has_voice:
            text = joined(text, (await asr.transcribe(piece)).text.strip())
        progress(seconds := seconds + len(piece) / LISTEN_RATE)
    return text


def _pieces_of(path: Path) -> Iterator[tuple[Samples, bool]]:
    silero = Silero()
    for piece in map(at_speech_level, regroup_at_pauses(read_blocks(path, LISTEN_RATE), LONGEST_PIECE)):
        frames = len(piece) // FRAME
        yield piece, any(VoiceDetector(silero.stream()).push(piece[: frames * FRAME], [-100.0] * frames))
