"""Start-up time, memory, the cost of a silent call and the cost of a trace. Reads /proc, so Linux only.

python benchmarks/footprint.py [--set section.key=value ...]
"""

import asyncio
import base64
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from websockets.asyncio.client import connect

from antiphon.audio.pcm import CALL_RATE, to_pcm16
from antiphon.trace.record import Heading, make_record
from antiphon.trace.timeline import Timeline

IDLE_S, SILENT_S = 3, 20
QUESTIONS = ["What is the capital of France?", "Tell me about it.", "And Spain?", "Thank you."]


def cpu_seconds(pid):
    """The scheduler's own count, since clock ticks are too coarse for a few milliseconds a second."""
    return (
        sum(int(stat.read_text().split()[0]) for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


async def hold_a_call(port, pid):
    before = cpu_seconds(pid)
    await asyncio.sleep(IDLE_S)
    print(f"with no call: {(cpu_seconds(pid) - before) / IDLE_S:.2%} of a core")
    async with connect(f"ws://127.0.0.1:{port}/v1/realtime", proxy=None) as call:
        noise = np.random.default_rng(0).normal(0, 5e-4, (SILENT_S * 50, CALL_RATE // 50))
        before, began = cpu_seconds(pid), time.monotonic()
        for number, packet in enumerate(noise):
            await asyncio.sleep(began + number / 50 - time.monotonic())
            audio = base64.b64encode(to_pcm16(packet)).decode()
            await call.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))
        print(f"with a silent call: {(cpu_seconds(pid) - before) / SILENT_S:.2%} of a core")
        for text in QUESTIONS:
            item = {"role": "user", "content": [{"type": "input_text", "text": text}]}
            await call.send(json.dumps({"type": "conversation.item.create", "item": item}))
            await call.send('{"type": "response.create"}')
            await anext(event async for event in call if '"response.done"' in event)
    print(f"peak resident with one call: {peak_megabytes(pid):.0f} MB")


def time_a_record():
    """Building the record is the event loop's share; encoding and writing it are a thread's."""
    timeline = Timeline(0, first_audio=1)
    for name in ["speech", "pause", "asr", "llm", "generation", "chunk", "tts", "synthesis", "playout"] * 4:
        timeline.add(name, 0.1, 0.2).marks += [0.15] * (100 if name == "generation" else 0)
    heading, times = Heading("call", 1, "voice", "completed", "", "", {"budget_ms": {}}), []
    for _ in range(200):
        began = time.perf_counter()
        make_record(heading, timeline, 1)
        times.append(time.perf_counter() - began)
    print(f"a record of {len(timeline.spans)} spans: {statistics.median(times) * 1000:.2f} ms")


def main():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as traces:
        command = [
            sys.executable,
            "-m",
            "antiphon_app",
            "serve",
            f"--port={port}",
            f"--set=traces.dir={traces}",
        ]
        began = time.monotonic()
        with subprocess.Popen([*command, *sys.argv[1:]], stderr=subprocess.PIPE, text=True) as server:
            try:
                next(line for line in server.stderr if "] ready" in line)
                print(f"ready after {time.monotonic() - began:.1f} s")
                asyncio.run(hold_a_call(port, server.pid))
            finally:
                server.terminate()
    time_a_record()


if __name__ == "__main__":
    main()
