"""The files that `antiphon say` writes, a piece at a time."""

import html
import re
import wave
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from antiphon.audio.pcm import CALL_RATE, to_pcm16
from antiphon.errors import ConfigError
from antiphon.printable import printable
from antiphon.speak.tts_stream import Caption, Packet
from antiphon_app.output_files import replacing

Output = Callable[[Packet | Caption], Awaitable[None]]


@contextmanager
def wav_file(path: Path) -> Iterator[Output]:
    with replacing(path, "--out") as file, wave.open(file, "wb") as wav:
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
    with replacing(path, "--subtitles") as file:
        file.write(b"WEBVTT\n\n" if is_vtt else b"")

        async def write(item: Packet | Caption) -> None:
            if isinstance(item, Caption):
                times = " --> ".join(_time(ms, "." if is_vtt else ",") for ms in (item.start_ms, item.end_ms))
                text = " ".join(printable(item.text).split())
                text = html.escape(text, quote=False) if is_vtt else _as_srt_text(text)
                file.write(f"{item.chunk + 1}\n{times}\n{text}\n\n".encode())

        yield write


def _as_srt_text(text: str) -> str:
    """SRT has no escapes, so whatever would open a tag becomes its full-width twin."""
    text = re.sub(r"<(?=\s*/?\s*[A-Za-z][^<>]*>)", "＜", text.replace("-->", "→"))
    return re.sub(r"\{(?=\\|/?[A-Za-z][:}])", "｛", text)


def _time(ms: int, point: str) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{point}{ms % 1000:03}"
