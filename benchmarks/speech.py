"""The embedded voice against stock Piper, the start of a cached phrase, and memory over a chapter.

python benchmarks/speech.py [--runs 7] [--chapter-words 3000]

Memory is read from /proc, so that part needs Linux; --chapter-words 0 leaves it out.
"""

import argparse
import asyncio
import re
import time
from pathlib import Path
from statistics import median

import onnxruntime
from piper import PiperVoice

from antiphon.config import load_settings
from antiphon.engines.loader import open_voice
from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.engines.tts.shared.piper_voices import VoiceSource
from antiphon.settings import DEFAULT_VOICE
from antiphon.speak.synthesis.cache import with_phrase_cache
from antiphon.speak.text_stream import TextStream
from antiphon.speak.tts_stream import Caption, TtsStream

TEXT = (
    "To apply for annual leave, open the staff portal and choose the dates that you would like to take. "
    "Your manager will get the request at once, and most are approved within two working days. "
    "If your plans change later, you can withdraw it from the same page, "
    "and the days will go straight back into your allowance. Enjoy it!"
)
PHRASE = "Hello, how can I help you today?"
DEFAULTS = load_settings(environ={})


def stream_of(text, tts):
    return TtsStream(tts, DEFAULTS, TextStream(text, len(text)))


async def time_ours(text, tts):
    tts_stream = stream_of(text, tts)
    async for _ in tts_stream.stream():
        pass
    return tts_stream.figures


def load_stock(threads):
    """Left alone, ONNX Runtime counts the host's cores, and not those that this process may use."""
    graph, config = VoiceSource(DEFAULT_VOICE).fetch()
    voice, options = PiperVoice.load(graph, config), onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    voice.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return voice


def time_stock(voice):
    """Milliseconds to its first sentence, and to its last."""
    began = time.perf_counter()
    times = [(time.perf_counter() - began) * 1000 for _ in voice.synthesize(TEXT)]
    return times[0], times[-1]


async def against_stock(tts, runs):
    stock = {threads: load_stock(threads) for threads in sorted({1, cpu_quota()})}
    rounds = []
    for _ in range(runs + 1):  # in turn, so that a noisy moment hits all alike. The first is a warm-up.
        rounds.append((await time_ours(TEXT, tts), {n: time_stock(voice) for n, voice in stock.items()}))
        await asyncio.sleep(0.1)  # stock's threads spin for a while after their work
    ours, theirs = zip(*rounds[1:], strict=True)
    first, total = median(run.first_packet_ms for run in ours), median(run.total_ms for run in ours)
    print(f"{len(TEXT.split())} words, {ours[0].audio_ms / 1000:.1f} s of speech; medians of {runs} runs")
    print(f"Antiphon: first packet {first:.0f} ms, total {total:.0f} ms")
    print(f"  first packet / total {first / total:.3f} (target 0.15)")
    print(f"  underruns {sum(run.underruns for run in ours)} (target 0)")
    for threads in stock:
        sentence, whole = map(median, zip(*(run[threads] for run in theirs), strict=True))
        print(f"stock Piper on {threads} thread(s): first sentence {sentence:.0f} ms, total {whole:.0f} ms")
        print(f"  our first packet / its first sentence {first / sentence:.2f} (target 0.5)")
        print(f"  our total / its total {total / whole:.2f} (target 1.25)")


async def cached_start(tts):
    cached = await with_phrase_cache(tts, DEFAULTS, [PHRASE])
    starts = [(await time_ours(PHRASE, cached)).first_packet_ms for _ in range(50)]
    print(f"a cached phrase starts in {median(starts):.1f} ms, and {max(starts):.1f} at worst (target 5)")


def resident_megabytes():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


async def over_a_chapter(tts, words):
    tts_stream = stream_of(f"{TEXT}\n" * -(-words // len(TEXT.split())), tts)
    sizes = [resident_megabytes() async for item in tts_stream.stream() if isinstance(item, Caption)]
    quarters = ", ".join(f"{sizes[len(sizes) * n // 4 - 1]:.0f}" for n in (1, 2, 3, 4))
    minutes = tts_stream.figures.audio_ms / 60_000
    print(f"resident after each quarter of {minutes:.1f} minutes of speech: {quarters} MB")


async def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--chapter-words", type=int, default=3000)
    args = parser.parse_args()
    async with open_voice(load_settings(overrides=["speech.cache_mb=0"], environ={})) as tts:
        if args.chapter_words:  # first, so that stock Piper's memory is not counted
            await over_a_chapter(tts, args.chapter_words)
        await cached_start(tts)
        await against_stock(tts, args.runs)


if __name__ == "__main__":
    asyncio.run(main())
