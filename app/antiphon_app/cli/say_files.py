"""The files that `antiphon say` writes, a piece at a time."""

import html
import os
import wave
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from antiphon.audio.pcm import CALL_RATE, to_pcm16
from antiphon.errors import AudioError, ConfigError
from antiphon.speak.tts_stream import Caption, Packet

Output = Callable[[Packet | Caption], Awaitable[None]]


@contextmanager
def wav_file(path: Path) -> Iterator[Output]:
    with _replacing(path, "--out") as file, wave.open(file, "wb") as wav:
        wav.setparams((1, 2, CALL_RATE, 0, "NONE", ""))

        async def write(item: Packet | Caption) -> None:
            if isinstance(item, Packet):
                wav.writeframesraw(to_pcm16(item.samples))

        yield write


@contextmanager
def subtitle_file(path: Path) -> Iterator[Output]:
    if path.suffix.lower() not in (".srt", ".vtt"):
        raise ConfigError("--subtitles takes a file whose name ends in .srt or .vtt")
    is_vtt = path.suffix.lower() == ".vtt"
    with _replacing(path, "--subtitles") as file:
        file.write(b"WEBVTT\n\n" if is_vtt else b"")

        async def write(item: Packet | Caption) -> None:
            if isinstance(item, Caption):
                times = " --> ".join(_time(ms, "." if is_vtt else ",") for ms in (item.start_ms, item.end_ms))
                text = " ".join(item.text.split())
                text = html.escape(text, quote=False) if is_vtt else text.replace("-->", "→")
                file.write(f"{item.chunk + 1}\n{times}\n{text}\n\n".encode())

        yield write


@contextmanager
def _replacing(path: Path, option: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole, so that a failure loses nothing."""
    target = path.resolve()
    is_special = target.exists() and not target.is_file()  # such as /dev/null, or a folder
    draft = target if is_special else target.with_name(f".{os.getpid()}-{target.name[-100:]}")
    try:
        with draft.open("wb") as file:
            yield file
        if not is_special:
            draft.replace(target)
    except OSError as error:
        raise AudioError(f"cannot write {path} ({error.strerror}); choose another {option}") from None
    finally:
        if not is_special and draft.exists():
            draft.unlink()


def _time(ms: int, point: str) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{point}{ms % 1000:03}"
