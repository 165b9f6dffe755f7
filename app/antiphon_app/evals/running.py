"""Runs one scenario once."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path

from antiphon.audio.pcm import Samples
from antiphon.errors import AntiphonError
from antiphon_app.evals.checks import Happened, Judge, problems_with
from antiphon_app.evals.lines import Line
from antiphon_app.evals.scenario import Expectations, Scenario
from antiphon_app.evals.sounds import sound_of


@dataclass(frozen=True)
class Step:
    turn: int  # from 1; 0 is the greeting
    said: str
    happened: Happened
    problems: list[str]


@dataclass
class Run:
    steps: list[Step] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not any(step.problems for step in self.steps)


@dataclass(frozen=True)
class Rig:
    """What scenarios are run with."""

    dial: Callable[[Scenario], AbstractAsyncContextManager[Line]]
    speak: Callable[[str], Awaitable[Samples]]
    judge: Judge


async def run_scenario(scenario: Scenario, folder: Path, rig: Rig) -> Run:
    """Later turns are still taken after a wrong answer, but not after the call has ended."""
    run, began = Run(), time.monotonic()
    sounds = [await sound_of(turn, folder, rig.speak) if turn.is_spoken else None for turn in scenario.turns]
    listens = [turn.over_reply_s for turn in scenario.turns[1:]] + [None]

    async def check(number: int, said: str, happened: Happened, expected: Expectations) -> None:
        run.steps.append(
            Step(number, said, happened, await problems_with(happened, expected, said, rig.judge))
        )

    try:
        async with rig.dial(scenario) as line:
            await check(0, "", await line.opening(), scenario.greeting or Expectations())
            for number, (turn, sound, listen_s) in enumerate(
                zip(scenario.turns, sounds, listens, strict=True), 1
            ):
                if run.steps[-1].happened.hung_up:
                    run.steps.append(Step(number, turn.label, Happened(""), ["the call had already ended"]))
                    break
                await check(number, turn.label, await line.take_turn(turn, sound, listen_s), turn)
    except AntiphonError as error:
        run.steps.append(Step(len(run.steps), "", Happened(""), [str(error)]))
    run.seconds = time.monotonic() - began
    return run
