"""The card, the voice's first packet, and first audio and peak memory with 1, 4 and 8 calls.

python benchmarks/gpu.py [--config gpu] [--set section.key=value ...] [--calls 1,4,8] [--seconds 60]

The profile's vLLM server must be running. Without a card it measures whatever the settings run on.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import time
from contextlib import aclosing

import numpy as np

from antiphon.config import load_settings
from antiphon.engines.loader import open_engine, open_resources
from antiphon.engines.runtime.cuda import gpu_names
from antiphon.errors import AntiphonError

# First chunks of several lengths, since a GPU runtime plans its work again for each new one.
OPENINGS = [
    "Of course.",
    "The capital of France is Paris.",
    "It will be sunny this afternoon,",
    "Your train leaves at nine",
    "I can book that for you now,",
    "No, it closes earlier on Sundays.",
    "There are three ways",
]


async def first_packet_ms(tts, text):
    began = time.perf_counter()
    async with aclosing(tts.stream(text)) as stream:
        await anext(stream)
        return (time.perf_counter() - began) * 1000


async def time_the_voice(settings, steps, repeats):
    """The engine alone, with no phrase cache and no fallback to flatter it."""
    async with open_resources(settings) as resources:
        voice = await open_engine(settings.tts, resources)
        await first_packet_ms(voice.engine, "Ready.")
        for calls in steps:
            times = []
            for repeat in range(repeats):
                texts = [OPENINGS[(repeat + call) % len(OPENINGS)] for call in range(calls)]
                times += await asyncio.gather(*(first_packet_ms(voice.engine, text) for text in texts))
            p50, p95 = np.percentile(times, [50, 95])
            print(f"first packet on {voice.device}, {calls} at once: p50 {p50:.0f} ms, p95 {p95:.0f} ms")


def card_megabytes():
    """In use on every card, by every process: a container hides whose it is."""
    if not gpu_names():
        return 0
    used = subprocess.check_output(["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"])
    return sum(int(card) for card in used.split() if card.isdigit())


def hold_calls(calls, seconds, options):
    command = [
        sys.executable,
        "-m",
        "antiphon_app",
        "bench",
        "load",
        f"--calls={calls}",
        f"--seconds={seconds}",
    ]
    before = peak = card_megabytes()
    bench = subprocess.Popen([*command, *options])
    while not (ended := os.wait4(bench.pid, os.WNOHANG))[0]:
        peak = max(peak, card_megabytes())
        time.sleep(0.2)
    _, status, usage = ended
    if status:
        sys.exit("antiphon bench load failed")
    on_card = (
        f", {peak - before} MiB on the card beside the {before} MiB in use before" if gpu_names() else ""
    )
    print(f"peak memory with {calls} at once: {usage.ru_maxrss // 1024} MiB resident{on_card}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--config", default="gpu")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--calls", default="1,4,8")
    parser.add_argument("--seconds", type=int, default=60, help="of calls at each step")
    parser.add_argument("--repeats", type=int, default=21, help="of the first packet at each step")
    args = parser.parse_args()
    steps = [int(calls) for calls in args.calls.split(",")]
    sys.stdout.reconfigure(line_buffering=True)
    print(f"card: {', '.join(gpu_names()) or 'none'}\n")
    # The calls come first, while this process holds nothing on the card.
    for calls in steps:
        hold_calls(calls, args.seconds, [f"--config={args.config}", *(f"--set={one}" for one in args.set)])
    try:
        asyncio.run(time_the_voice(load_settings([args.config], args.set), steps, args.repeats))
    except AntiphonError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
