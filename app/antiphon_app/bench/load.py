"""`antiphon bench load`: more and more callers at once, who speak, listen and interrupt."""

import asyncio
import itertools
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field

from antiphon_app.bench.clips import Clip
from antiphon_app.bench.figures import Figures, ratio, summarise, summarise_barge_in, summarise_lag
from antiphon_app.bench.servers import read_gauges
from antiphon_app.bench.turns import LONGEST_LISTEN_S, PATIENCE_S, MeasuredTurn, take_turn
from antiphon_app.simulate.microphone import Lag
from antiphon_app.simulate.realtime_caller import RealtimeCaller, Target, place_call
from antiphon_app.terminal.errors import CallError

STAGGER_S = 8.0  # about one turn, so that callers are spread over all of its phases
INTERRUPT_EVERY = 4  # replies
INTERRUPT_AFTER_S = (0.8, 2.5)
THINK_S = (0.2, 1.5)
BEND = 1.25  # times the first step's p95
MEGABYTE = 2**20


async def converse(
    call: RealtimeCaller, clips: Sequence[Clip], chance: random.Random, patience_s: float = PATIENCE_S
) -> AsyncIterator[MeasuredTurn]:
    """Talks for as long as the call is open, and speaks over some of the replies."""
    offset = chance.randrange(INTERRUPT_EVERY)
    for number, clip in enumerate(itertools.cycle(chance.sample(clips, len(clips))), 1):
        interrupts = number % INTERRUPT_EVERY == offset
        listen_s = chance.uniform(*INTERRUPT_AFTER_S) if interrupts else LONGEST_LISTEN_S
        yield await take_turn(call, clip, number, listen_s, patience_s)
        if not call.is_open:
            return
        if not interrupts:
            await call.stop_reply()
            await asyncio.sleep(chance.uniform(*THINK_S))


@dataclass
class LoadStep:
    """So many callers for so long. A turn counts if it begins while all of them are on the line."""

    calls: int
    turns: list[MeasuredTurn] = field(default_factory=list)
    refusals: list[CallError] = field(default_factory=list)
    dropped: int = 0
    lag: Lag = field(default_factory=Lag)
    usage: Figures = field(default_factory=lambda: dict.fromkeys(("cpu_cores", "memory_mb", "caller_cores")))

    async def run(self, target: Target, clips: Sequence[Clip], seconds: float) -> None:
        now = asyncio.get_running_loop().time
        stagger_s = STAGGER_S * (1 - 1 / self.calls)
        opens, closes = now() + stagger_s, now() + stagger_s + seconds

        async def caller(index: int, finished: asyncio.Event) -> None:
            chance = random.Random(index)
            await asyncio.sleep(stagger_s * (index + chance.random()) / self.calls)
            try:
                async with place_call(target, self.lag) as call:
                    began = now()
                    # It talks on past the end, so that the last turns that count meet the same load.
                    async for turn in converse(call, clips, chance):
                        if opens <= began < closes:
                            self.turns.append(turn)
                        if (began := now()) >= closes:
                            finished.set()
                    self.dropped += 1
            except CallError as error:
                self.refusals.append(error)
            finished.set()

        async with asyncio.TaskGroup() as group:
            ends = [asyncio.Event() for _ in range(self.calls)]
            tasks = [group.create_task(caller(index, end)) for index, end in enumerate(ends)]
            tasks.append(group.create_task(self._watch(target, stagger_s, seconds)))
            for end in ends:
                await end.wait()
            if now() >= closes:
                await tasks[-1]
            for task in tasks:
                task.cancel()

    async def _watch(self, target: Target, after_s: float, seconds: float) -> None:
        now = asyncio.get_running_loop().time
        await asyncio.sleep(after_s)
        before, began, own_cpu_s = await read_gauges(target), now(), time.process_time()
        await asyncio.sleep(seconds)
        after, took_s = await read_gauges(target), now() - began
        self.usage["caller_cores"] = ratio(time.process_time() - own_cpu_s, took_s)
        if (cpu := "process_cpu_seconds_total") in before and cpu in after:
            self.usage["cpu_cores"] = round((after[cpu] - before[cpu]) / took_s, 3)
        self.usage["memory_mb"] = memory_mb(after)

    def figures(self) -> Figures:
        return {
            "calls": self.calls,
            "refused": len(self.refusals),
            "dropped": self.dropped,
            **summarise(self.turns),
            "barge_in": summarise_barge_in(self.turns),
            **self.usage,
            "caller_lag_ms": summarise_lag(self.lag),
        }


@dataclass
class Load:
    clips: Sequence[Clip]
    calls: Sequence[int]
    seconds: float
    steps: list[LoadStep] = field(default_factory=list)
    idle_mb: float | None = None

    async def run(self, target: Target, advance: Callable[[], None]) -> None:
        self.idle_mb = memory_mb(await read_gauges(target))
        for calls in self.calls:
            self.steps.append(step := LoadStep(calls))
            await step.run(target, self.clips, self.seconds)
            if len(step.refusals) == calls:
                raise step.refusals[0]
            await asyncio.sleep(1)  # for the server to see that they have hung up
            advance()

    def figures(self) -> Figures:
        steps = [step.figures() for step in self.steps if step.turns or step.dropped]
        for step in steps:
            step["p95_over_first"] = ratio(step["first_audio_ms"]["p95"], steps[0]["first_audio_ms"]["p95"])
            grown = step["memory_mb"] - self.idle_mb if step["memory_mb"] and self.idle_mb else None
            step["mb_per_call"] = ratio(grown, step["calls"] - step["refused"])
        return {"steps": steps, "idle_mb": self.idle_mb, **find_bend(steps)} if steps else {}


def find_bend(steps: Sequence[Figures]) -> Figures:
    """The most calls that were served well, and the step after that, with what went wrong there."""
    held = None
    for step in steps:
        # A recording that one caller gets no answer to is no sign of load.
        usual = steps[0]["unanswered"] / max(steps[0]["turns"], 1)
        faults = {
            "no turn was answered": step["first_audio_ms"]["p95"] is None,
            f"p95 is {step['p95_over_first']} times the first step's": (step["p95_over_first"] or 0) > BEND,
            "replies stuttered": step["stuttered"],
            "more turns went unanswered": step["unanswered"] > usual * step["turns"] + 1e-9,
            "calls were refused": step["refused"],
            "calls were dropped": step["dropped"],
        }
        if why := [fault for fault, is_found in faults.items() if is_found]:
            return {"held_calls": held, "bend": {"calls": step["calls"], "why": why}}
        held = step["calls"]
    return {"held_calls": held, "bend": None}


def memory_mb(gauges: dict[str, float]) -> float | None:
    return ratio(gauges.get("process_resident_memory_bytes"), MEGABYTE)
