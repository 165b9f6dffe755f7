"""Callers against two workers, one of which is killed now and then.

    python -m benchmarks.worker_soak [--minutes 10] [--callers 10]

It exits with 1 unless the calls that dropped are just those that the killed workers held. Linux only.
"""

import argparse
import asyncio
import os
import random
import signal
import sys
from contextlib import aclosing
from pathlib import Path

from antiphon.config import load_settings
from antiphon_app.bench.figures import summarise
from antiphon_app.bench.load import converse
from antiphon_app.bench.questions import synthesise_clips
from antiphon_app.simulate.microphone import Lag
from antiphon_app.simulate.realtime_caller import place_call
from benchmarks.serving import serving

KILL_EVERY_S = (15, 40)


async def soak(served, clips, callers, seconds):
    turns, drops, chance = [], [], random.Random(0)

    async def keep_calling(number):
        await asyncio.sleep(number / 2)
        while True:
            async with (
                place_call(served.target, Lag()) as call,
                aclosing(converse(call, clips, random.Random(number))) as taken,
            ):
                async for turn in taken:
                    (turns if call.is_open else drops).append(turn)

    now = asyncio.get_running_loop().time
    ends = now() + seconds
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(keep_calling(number)) for number in range(callers)]
        await asyncio.sleep(KILL_EVERY_S[0])
        while now() < ends:
            os.kill(chance.choice(children(served.pid)), signal.SIGKILL)
            await asyncio.sleep(chance.uniform(*KILL_EVERY_S))
        for task in tasks:
            task.cancel()
    return summarise(turns), len(drops)


def children(pid):
    return [int(one) for one in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--callers", type=int, default=10, choices=range(1, 21), metavar="1..20")
    arguments = parser.parse_args()
    clips = asyncio.run(synthesise_clips(load_settings(), 8))
    with serving("server.workers=2") as served:
        figures, dropped = asyncio.run(soak(served, clips, arguments.callers, 60 * arguments.minutes))
        held = [entry["calls"] for entry in served.logged("a worker stopped")]
    print(f"{len(held)} workers killed, which held {sum(held)} calls; {dropped} calls dropped")
    print("{turns} other turns: {unanswered} unanswered, {stuttered} stuttered".format_map(figures))
    return int(dropped != sum(held) or figures["unanswered"] > 0)


if __name__ == "__main__":
    sys.exit(main())
