"""`antiphon say`: streaming speech, with only the voice loaded."""

import asyncio
import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, aclosing
from dataclasses import asdict
from pathlib import Path

from antiphon.engines.loader import open_voice
from antiphon.errors import ConfigError
from antiphon.settings import Settings
from antiphon.speak.text.presets import PRESETS, Preset
from antiphon.speak.text_stream import TextStream
from antiphon.speak.tts_stream import Figures, TtsStream
from antiphon.text_files import decode_text
from antiphon_app.cli.say_aloud import loudspeaker
from antiphon_app.cli.say_files import Output, subtitle_file, wav_file


def run(args: Namespace, settings: Settings) -> None:
    preset = args.preset or ("subtitles" if args.subtitles else "assistant")
    if preset not in PRESETS:
        raise ConfigError(f"--preset should be one of {', '.join(PRESETS)}")
    most = settings.speech.max_characters
    text = _read(args.file, most) if args.text in (None, "-") else args.text
    text_stream = TextStream(text, most)
    with ExitStack() as stack:  # opened first, so that a bad path is reported before a long download
        outputs = [stack.enter_context(subtitle_file(args.subtitles))] if args.subtitles else []
        if args.out:
            outputs.append(stack.enter_context(wav_file(args.out)))
        elif not args.json:
            outputs.append(stack.enter_context(loudspeaker(args.output)))
        figures = asyncio.run(_say(text_stream, PRESETS[preset], settings, outputs))
    print(json.dumps(asdict(figures)) if args.json else _summary(figures, is_paced=not args.out))


def _read(path: Path | None, most_characters: int) -> str:
    """No more than it takes to tell that there is too much."""
    if path is None and (sys.stdin is None or sys.stdin.isatty()):
        raise ConfigError("there is nothing to say; give a text, --file, or pipe a text in")
    try:
        with open(path or sys.stdin.fileno(), "rb", closefd=path is not None) as file:
            text = decode_text(file.read(4 * (most_characters + 2)))  # a character takes up to four bytes
    except OSError as error:
        raise ConfigError(f"cannot read {path or 'the input'} ({error.strerror}); check the path") from None
    if "\0" in text:
        raise ConfigError(f"{path or 'the input'} is not text; name a text file")
    return text


async def _say(
    text_stream: TextStream, preset: Preset, settings: Settings, outputs: Sequence[Output]
) -> Figures:
    async with open_voice(settings) as tts:
        tts_stream = TtsStream(tts, settings, text_stream, preset)
        async with aclosing(tts_stream.stream()) as stream:
            async for item in stream:
                for output in outputs:
                    await output(item)
        return tts_stream.figures


def _summary(figures: Figures, is_paced: bool) -> str:
    """When it is played, the voice waits for the loudspeaker, so the total time says nothing."""
    total = "" if is_paced else f", all of it in {figures.total_ms:,.0f} ms"
    return (
        f"{figures.audio_ms / 1000:,.1f} s of speech: first packet in {figures.first_packet_ms:,.0f} ms"
        f"{total}, {figures.underruns} underrun{'s' * (figures.underruns != 1)}"
    )
