"""What a caller hears while an unruly one makes each of its moves, under a cap of 2 GiB on the server's data.

    python -m benchmarks.isolation [--embedded] [MOVE ...]

The moves are those of tests/server/unruly.py. Linux only.
"""

import argparse
import asyncio
import multiprocessing
import random
import resource
import subprocess
import sys
import tempfile
from contextlib import aclosing, closing
from pathlib import Path

from antiphon.config import load_settings
from antiphon_app.bench.load import converse
from antiphon_app.bench.questions import synthesise_clips
from antiphon_app.bench.servers import STAGES, MockEngines
from antiphon_app.simulate.microphone import Lag
from antiphon_app.simulate.realtime_caller import Target, place_call
from antiphon_app.terminal.dialling import call_url
from tests.server import unruly
from tests.server.clients import free_port

CAP = 2 * 2**30
MOVE_S = 6


def keep_moving(move, port):
    while True:
        asyncio.run(unruly.make_move(move, port, MOVE_S, listen_s=1))


async def worst_answer_s(port, seconds):
    """Of the health probe, which shows how long the event loop is held."""
    now, worst = asyncio.get_running_loop().time, 0
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    ends = now() + seconds
    while (began := now()) < ends:
        writer.write(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await reader.readuntil(b"\r\n\r\nok")
        worst = max(worst, now() - began)
        await asyncio.sleep(0.005)
    writer.close()
    return worst


async def measure(port, moves, clips):
    print(f"{'':20}{'probe ms':>9}{'first audio':>12}{'holes ms':>9}  outcome")
    async with (
        place_call(Target(call_url(f"127.0.0.1:{port}"), None), Lag()) as call,
        aclosing(converse(call, clips, random.Random(0))) as turns,
    ):
        for move in moves:
            mover = multiprocessing.get_context("fork").Process(target=keep_moving, args=(move, port))
            mover.start()
            turn, held_s = await asyncio.gather(anext(turns), worst_answer_s(port, MOVE_S))
            mover.kill()
            figures = f"{held_s * 1000:9.0f}{turn.first_audio_ms or 0:12.0f}{turn.underrun_ms:9.0f}"
            print(f"{move:20}{figures}  {turn.outcome} {' '.join(turn.errors)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--embedded", action="store_true", help="the default engines, in place of mock ones")
    parser.add_argument("moves", nargs="*", default=unruly.MOVES, metavar="MOVE")
    arguments, port = parser.parse_args(), free_port()
    clips = asyncio.run(synthesise_clips(load_settings(), 8))
    with closing(MockEngines()) as mocks, tempfile.TemporaryDirectory() as traces:
        stages = () if arguments.embedded else STAGES
        given = [
            f"{stage}.{key}={value}" for stage in stages for key, value in mocks.settings.items() if value
        ]
        given += [f"traces.dir={traces}", "log.format=json"]
        command = [sys.executable, "-m", "antiphon_app", "serve", f"--port={port}", "--workers=1"]
        with (
            Path(traces, "log").open("w+b") as log,
            subprocess.Popen([*command, *(f"--set={one}" for one in given)], stderr=log) as server,
        ):
            try:
                resource.prlimit(server.pid, resource.RLIMIT_DATA, (CAP, CAP))
                while b'"ready"' not in Path(log.name).read_bytes() and server.poll() is None:
                    asyncio.run(asyncio.sleep(0.2))
                asyncio.run(measure(port, arguments.moves, clips))
                status = Path(f"/proc/{server.pid}/status").read_text().splitlines()
                print(*(line for line in status if line.startswith("VmHWM")))
                print(
                    "".join(Path(log.name).read_text().partition("Traceback")[1:])[:4000] or "No traceback."
                )
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
