"""What a caller hears while an unruly one makes each of its moves, under a cap of 2 GiB on the server's data.

    python -m benchmarks.isolation [--embedded] [MOVE ...]

The moves are those of tests/server/unruly.py. Linux only.
"""

import argparse
import asyncio
import multiprocessing
import random
import resource
from contextlib import aclosing
from pathlib import Path

from antiphon.config import load_settings
from antiphon_app.bench.load import converse
from antiphon_app.bench.questions import synthesise_clips
from antiphon_app.bench.servers import STAGES
from antiphon_app.simulate.microphone import Lag
from antiphon_app.simulate.realtime_caller import place_call
from benchmarks.serving import serving
from tests.server import unruly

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


async def measure(served, moves, clips):
    port = served.port
    print(f"{'':20}{'probe ms':>9}{'first audio':>12}{'holes ms':>9}  outcome")
    async with (
        place_call(served.target, Lag()) as call,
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
    arguments = parser.parse_args()
    clips = asyncio.run(synthesise_clips(load_settings(), 8))
    with serving("server.workers=1", mocked=() if arguments.embedded else STAGES) as served:
        resource.prlimit(served.pid, resource.RLIMIT_DATA, (CAP, CAP))
        asyncio.run(measure(served, arguments.moves, clips))
        status = Path(f"/proc/{served.pid}/status").read_text().splitlines()
        print(*(line for line in status if line.startswith("VmHWM")))
        print("".join(served.log.partition("Traceback")[1:])[:4000] or "No traceback.")


if __name__ == "__main__":
    main()
