"""What the terminal client adds to a call: `python -m benchmarks.terminal [pyaudio|sounddevice]`.

`antiphon talk` runs with its live view on a pseudo-terminal, through PortAudio and a private PulseAudio
server (so on Linux), against the real server with scripted engines. A voice interrupts all but one reply.
Audio is timed where it crosses PortAudio's callbacks, and events at a relay beside the server.
"""

import asyncio
import base64
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

TURNS = 10
LOUD = 0.01


def run_tapped_client(report: Path, arguments: list[str]) -> None:
    """The real command, noting when each audible block crosses a callback."""
    from antiphon_app.cli import main, talk

    loud, started = defaultdict(list), []
    load_library = talk.load_library

    def note(name, data):
        now = time.monotonic()
        if np.abs(np.frombuffer(data, np.float32)).max() > LOUD:
            loud[name].append(now)
            started.extend([] if started else [time.process_time(), now])
        return data

    def load_tapped(name):
        library = load_library(name)
        record, play = library.record, library.play
        library.record = lambda *on: record(*on[:2], lambda data: on[2](note("captured", data)))
        library.play = lambda *on: play(*on[:2], lambda *wanted: note("rendered", on[2](*wanted)))
        return library

    talk.load_library = load_tapped
    main.main(["talk", *arguments])
    loud["cpu"] = [time.process_time() - started[0], time.monotonic() - started[1]]
    report.write_text(json.dumps(loud))


async def relay(client, url, times):
    from websockets.asyncio.client import connect
    from websockets.exceptions import ConnectionClosed

    async def forward(source, sink):
        with suppress(ConnectionClosed):
            async for message in source:
                now, event = time.monotonic(), json.loads(message)
                await sink.send(message)
                audio = np.frombuffer(base64.b64decode(event.get("audio", "")), "<i2")
                if "audio" not in event or np.abs(audio).max() > LOUD * 32768:
                    times[event["type"]].append(now)
        await sink.close()

    async with connect(url, proxy=None, compression=None) as server:
        await asyncio.gather(forward(client, server), forward(server, client))


async def hold_call(library: str, report: Path):
    from websockets.asyncio.server import serve

    from antiphon.audio.pcm import CALL_RATE
    from tests.support.engine_server import speech, tone
    from tests.support.server import running_server
    from tests.support.voices import hum, loudness_model
    from tests.terminal.fakes import until
    from tests.terminal.pulse import private_pulse

    times = defaultdict(list)
    ours, theirs = os.openpty()
    asyncio.get_running_loop().add_reader(ours, os.read, ours, 2**16)
    async with (
        private_pulse() as pulse,
        running_server(speech_probability=loudness_model) as server,
        serve(lambda client: relay(client, server.url, times), "127.0.0.1", 0) as tap,
    ):
        server.engines.speech = speech(tone(2))
        url = f"127.0.0.1:{tap.sockets[0].getsockname()[1]}"
        command = "-m", "benchmarks.terminal", str(report), "--url", url, "--audio-library", library
        terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        client = await asyncio.create_subprocess_exec(sys.executable, *command, env=pulse.env, **terminal)
        await until(lambda: times["antiphon.hello"])
        await asyncio.sleep(1)
        for turn in range(TURNS):
            await pulse.say(hum(0.4, rate=CALL_RATE))
            await until(lambda turn=turn: len(times["response.created"]) > turn)
            await asyncio.sleep(0.9)
        await until(lambda: len(times["antiphon.trace"]) == TURNS)
        os.write(ours, b"q")
        await client.wait()
        lines = [line for file in server.traces.iterdir() for line in file.read_text().splitlines()]
    return times, [json.loads(line) for line in lines]


def measure(library: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "blocks.json"
        times, records = asyncio.run(hold_call(library, report))
        times |= json.loads(report.read_text())

    def last_before(name, moment):
        return max(at for at in times[name] if at < moment)

    def first_after(name, moment):
        return min(at for at in times[name] if at > moment)

    replies = times["response.created"]
    up = np.array([last_before("input_audio_buffer.append", t) - last_before("captured", t) for t in replies])
    down = np.array(
        [first_after("rendered", t) - first_after("response.output_audio.delta", t) for t in replies]
    )
    # The last audible block is the fade-out, and it is counted to its end.
    stop = [last_before("rendered", at + 0.2) + 0.01 - at for at in times["antiphon.pause"]]
    print(f"{library}, {len(records)} turns{'median':>28}{'worst':>8}")
    rows = {"microphone to server": up, "server to loudspeaker": down, "added to first audio": up + down}
    for name, seconds in (rows | {"pause event to silence": stop}).items():
        print(f"  {name:<36}{np.median(seconds) * 1000:8.1f}{max(seconds) * 1000:8.1f} ms")
    print(f"  client CPU: {times['cpu'][0] / times['cpu'][1]:.0%} of a core")
    print(f"  underruns: {sum(record['metrics']['client_underruns'] for record in records)}")


if __name__ == "__main__":
    if "--url" in sys.argv:
        run_tapped_client(Path(sys.argv[1]), sys.argv[2:])
    else:
        for name in sys.argv[1:] or ["pyaudio", "sounddevice"]:
            measure(name)
