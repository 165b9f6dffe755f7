"""A few callers against a real server, while its engines are killed, stalled and restarted at random.

    python benchmarks/soak.py [--minutes 30] [--callers 3] [--seed 0] [--set section.key=value ...]

Each stage has a mock engine in a process of its own, and a fourth process is every stage's fallback.
It exits with 1 unless every turn was answered or apologised for, every turn has its trace, and memory,
tasks, threads and descriptors levelled off. Linux only.
"""

import argparse
import asyncio
import random
import signal
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, aclosing, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from antiphon.config import load_settings
from antiphon.errors import AntiphonError
from antiphon_app.bench.figures import summarise
from antiphon_app.bench.load import MEGABYTE, converse
from antiphon_app.bench.questions import synthesise_clips
from antiphon_app.bench.servers import STAGES, MockEngines, read_gauges, start_server
from antiphon_app.bench.turns import MeasuredTurn
from antiphon_app.report.reading import read_records
from antiphon_app.simulate.microphone import Lag
from antiphon_app.simulate.realtime_caller import place_call

UP_S = (10, 50)
DOWN_S = (2, 25)
TURNS_A_CALL = (2, 12)
PATIENCE_S = 60  # longer than every stage's deadline and its fallback's, end to end
SAMPLES = 200
SMALL_CACHE = "speech.cache_mb=4"  # full within minutes, so that filling it is not taken for a leak

# The gauge, its unit, and how much its median may grow from the second quarter of the run to the last.
RESOURCES = {
    "memory, MB": ("process_resident_memory_bytes", MEGABYTE, 10),
    "tasks": ("antiphon_tasks", 1, 8),
    "threads": ("antiphon_threads", 1, 2),
    "descriptors": ("process_open_fds", 1, 8),
}


class Victim:
    """Mock engines that come back on the same port."""

    def __init__(self):
        self.engines = MockEngines()

    async def torment(self, chance, faults):
        while True:
            await asyncio.sleep(chance.uniform(*UP_S))
            fault = chance.choice(["killed", "stalled"])
            faults[fault] += 1
            self.engines.process.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
            await asyncio.sleep(chance.uniform(*DOWN_S))
            if fault == "killed":
                await asyncio.to_thread(self._restart)
            else:
                self.engines.process.send_signal(signal.SIGCONT)

    def _restart(self):
        self.engines.close()
        self.engines = MockEngines(self.engines.port)

    def close(self):
        self.engines.close()


@dataclass
class Soak:
    turns: list[MeasuredTurn] = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    samples: list[dict] = field(default_factory=list)
    idle: list[dict] = field(default_factory=list)  # before the first call, and after the last
    dropped: int = 0

    async def run(self, target, clips, victims, arguments):
        seconds = 60 * arguments.minutes
        ends = asyncio.get_running_loop().time() + seconds
        chances = (random.Random(f"{arguments.seed}-{n}") for n in range(len(victims) + arguments.callers))
        self.idle.append(await read_gauges(target))
        async with asyncio.TaskGroup() as group:
            torments = [group.create_task(victim.torment(next(chances), self.faults)) for victim in victims]
            callers = [group.create_task(self._keep_calling(target, clips, each, ends)) for each in chances]
            for _ in range(SAMPLES):
                await asyncio.sleep(seconds / SAMPLES)
                self.samples.append(await read_gauges(target))
            await asyncio.wait(callers)
            for task in torments:
                task.cancel()
        await asyncio.sleep(3)
        self.idle.append(await read_gauges(target))

    async def _keep_calling(self, target, clips, chance, ends):
        while asyncio.get_running_loop().time() < ends:
            last = chance.randint(*TURNS_A_CALL)
            async with (
                place_call(target, Lag()) as call,
                aclosing(converse(call, clips, chance, PATIENCE_S)) as turns,
            ):
                async for turn in turns:
                    self.turns.append(turn)
                    if turn.number == last or call.now() >= ends:
                        break
                self.dropped += not call.is_open


def check_answers(soak, apology):
    figures = summarise(soak.turns)
    heard = [turn for turn in soak.turns if turn.outcome != "unanswered"]
    apologies = sum(bool(turn.reply) and apology.startswith(turn.reply.strip()) for turn in heard)
    longest = max((turn.first_audio_ms or 0 for turn in soak.turns), default=0)
    print(f"{soak.faults['killed']} engines killed and {soak.faults['stalled']} stalled")
    print(
        f"{len(soak.turns)} turns: {len(heard) - apologies} answered, {apologies} apologised for, "
        f"{figures['unanswered']} unanswered; {soak.dropped} calls dropped"
    )
    print(
        "first audio p50 {p50} ms, p95 {p95} ms".format_map(figures["first_audio_ms"])
        + f", longest {longest} ms; {figures['cut_ins']} cut into, {figures['stuttered']} stuttered"
    )
    for turn in soak.turns:
        if turn.outcome == "unanswered":
            print(f"  unanswered: {turn.call_id} turn {turn.number} {turn.errors}")
    return bool(heard) and not figures["unanswered"] and not soak.dropped


def check_traces(soak, folder):
    """A call's records must be numbered from 1 with none missing or doubled, and cover what was said."""
    numbers = defaultdict(list)
    for record in read_records(folder, print):
        numbers[record["call_id"]].append(record["turn"])
    wrong = [
        call
        for call, spoken in Counter(turn.call_id for turn in soak.turns).items()
        if sorted(numbers[call]) != list(range(1, max(spoken, len(numbers[call])) + 1))
    ]
    print(f"{sum(map(len, numbers.values()))} traces of {len(numbers)} calls in {folder}")
    for call in wrong:
        print(f"  {call} has traces of turns {sorted(numbers[call])} only")
    return not wrong


def check_resources(soak):
    samples, quarter = soak.samples, len(soak.samples) // 4
    if not quarter or not all([*samples, *soak.idle]):
        print("/metrics did not always answer, or the run was too short")
        return False
    print(f"\n{'':14}{'idle':>7}{'median by quarter':>28}{'idle again':>12}")
    is_level = True
    for name, (gauge, unit, slack) in RESOURCES.items():
        quarters = [
            median(sample[gauge] / unit for sample in samples[n * quarter : (n + 1) * quarter])
            for n in range(4)
        ]
        before, *after = (f"{sample[gauge] / unit:.0f}" for sample in soak.idle)
        grows = quarters[3] > quarters[1] + slack
        is_level &= not grows
        medians = "".join(f"{value:7.0f}" for value in quarters)
        print(f"{name:14}{before:>7}{medians}{''.join(after):>12}{'  still growing' * grows}")
    # A breaker that is still open has a probe waiting.
    return is_level and soak.idle[-1]["antiphon_tasks"] <= soak.idle[0]["antiphon_tasks"] + 2 * len(STAGES)


def engine_overrides(victims):
    sections = dict(zip(STAGES, victims, strict=False)) | {
        f"fallback.{stage}": victims[-1] for stage in STAGES
    }
    return [
        f"{section}.{key}={value}"
        for section, victim in sections.items()
        for key, value in victim.engines.settings.items()
        if value
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--callers", type=int, default=3, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
    arguments = parser.parse_args()

    clips = asyncio.run(synthesise_clips(load_settings(overrides=arguments.set)))
    folder, soak = Path(tempfile.mkdtemp(prefix="antiphon-soak-")), Soak()
    with ExitStack() as stack:
        victims = [stack.enter_context(closing(Victim())) for _ in range(len(STAGES) + 1)]
        own = [SMALL_CACHE, f"server.max_calls={2 * arguments.callers}", *engine_overrides(victims)]
        settings = load_settings(overrides=[*own, *arguments.set, f"traces.dir={folder}"])
        with start_server(settings) as target, suppress(KeyboardInterrupt):
            try:
                asyncio.run(soak.run(target, clips, victims, arguments))
            except* AntiphonError as failures:
                print(f"stopped early: {failures.exceptions[0]}")
    checks = {
        "every turn is answered or apologised for": check_answers(soak, settings.faults.apology),
        "every turn has its trace": check_traces(soak, folder),
        "memory, tasks, threads and descriptors level off": check_resources(soak),
        "the run was completed": len(soak.idle) == 2,
    }
    print("", *(f"{'ok' if is_met else 'FAILED':8}{check}" for check, is_met in checks.items()), sep="\n")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except AntiphonError as error:
        sys.exit(str(error))
