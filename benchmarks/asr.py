"""Word error rate and time per clip, against stock faster-whisper with the same weights.

    python benchmarks/asr.py FOLDER

FOLDER holds recordings and a manifest.jsonl whose rows have `file` and `text`. Where a row also has
`speech_start_s` and `speech_end_s`, Antiphon gets the clip as a call would cut it, and then again
through a telephone's codec. Stock gets the whole clip and every core, and decodes greedily in int8.
"""

import argparse
import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
from faster_whisper import WhisperModel
from opencc import OpenCC
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from antiphon.audio.files import read_audio
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples
from antiphon.audio.resample import Resampler
from antiphon.engines.asr.whisper.engine import WhisperAsr
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore
from antiphon.errors import AntiphonError
from antiphon.settings import AsrSettings
from antiphon_app.transports.media.codecs import codec_named

PRE_ROLL_S = 0.3
TAIL_S = 0.1


def as_a_call_cuts_it(row: dict[str, Any], audio: Samples) -> Samples:
    if row.get("speech_start_s") is None or row.get("speech_end_s") is None:
        return audio
    start, end = max(row["speech_start_s"] - PRE_ROLL_S, 0), row["speech_end_s"] + TAIL_S
    return audio[int(start * LISTEN_RATE) : int(end * LISTEN_RATE)]


def normaliser_for(language: str) -> Callable[[str], str]:
    if language == "zh":
        simplify = OpenCC("t2s").convert
        return lambda text: re.sub(r"\W", "", simplify(text)).lower()
    return EnglishTextNormalizer() if language == "en" else BasicTextNormalizer()


async def measure(
    transcribe: Callable[[Samples], Awaitable[str]], clips: list[Samples]
) -> tuple[list[str], list[float]]:
    await transcribe(clips[0])  # warm up
    texts, milliseconds = [], []
    for clip in clips:
        start = time.perf_counter()
        texts.append(await transcribe(clip))
        milliseconds.append(1000 * (time.perf_counter() - start))
    return texts, milliseconds


def through_g711(audio: Samples) -> Samples:
    def resampled(samples: Samples, rate: int, to: int) -> Samples:
        return Resampler(rate, to).push(np.pad(samples, (0, rate // 20)))

    codec = codec_named("PCMU")
    return resampled(codec.decode(codec.encode(resampled(audio, LISTEN_RATE, CALL_RATE))), 8000, LISTEN_RATE)


async def compare(folder: Path, settings: AsrSettings) -> None:
    lines = (folder / "manifest.jsonl").read_text("utf-8").splitlines()
    rows = [row for row in map(json.loads, filter(None, lines)) if row.get("text")]
    if not rows:
        raise SystemExit(f"no row of {folder / 'manifest.jsonl'} has a `text` to compare with")
    whole = [read_audio(folder / row["file"], LISTEN_RATE) for row in rows]
    normalise = normaliser_for(settings.language)
    rate, error_rate = ("CER %", jiwer.cer) if settings.language == "zh" else ("WER %", jiwer.wer)
    references = [normalise(row["text"]) for row in rows]

    model, scheduler = fetch_whisper(settings, ModelStore()), Scheduler()
    asr = WhisperAsr(model, settings, scheduler)
    for_stock = fetch_whisper(settings.model_copy(update={"device": "cuda"}), ModelStore())
    stock_model = WhisperModel(str(for_stock), "cpu", compute_type="int8", cpu_threads=scheduler.cores)

    async def antiphon(audio: Samples) -> str:
        return (await asr.transcribe(audio)).text

    async def stock(audio: Samples) -> str:
        segments, _ = stock_model.transcribe(audio, language=settings.language, beam_size=1)
        return "".join(segment.text for segment in segments)

    print(f"{len(rows)} clips, {scheduler.cores} cores")
    print(f"{'':10}{rate:>8}{'mean ms':>9}{'p50 ms':>9}{'p95 ms':>9}{'max ms':>9}")
    cut = list(map(as_a_call_cuts_it, rows, whole))
    runs = {
        "antiphon": (antiphon, cut),
        "G.711": (antiphon, list(map(through_g711, cut))),
        "stock": (stock, whole),
    }
    for name, (transcribe, clips) in runs.items():
        texts, times = await measure(transcribe, clips)
        errors = error_rate(references, [normalise(text) for text in texts])
        figures = "".join(f"{ms:9.0f}" for ms in (np.mean(times), *np.percentile(times, [50, 95, 100])))
        print(f"{name:10}{100 * errors:8.1f}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="a hub name or a folder")
    parser.add_argument("--language", default="en", help="zh is scored by character, and the others by word")
    arguments = parser.parse_args()
    try:
        asyncio.run(
            compare(arguments.folder, AsrSettings(model=arguments.model, language=arguments.language))
        )
    except (AntiphonError, OSError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
