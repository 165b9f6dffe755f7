"""The sentence from `antiphon traces` that names what to fix first."""

import asyncio
import itertools
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from antiphon_app.report.advice import advise
from antiphon_app.report.summary import summarise
from antiphon_app.report.turns import TracedTurn
from antiphon_app.viewer.feed import Feed


class Question(msgspec.Struct):
    folder: str
    turn_ids: set[str]
    budget: dict[str, float]

    def answer(self) -> str:
        turns = (turn for turn, _ in Feed(Path(self.folder), {}).turns() if turn.id in self.turn_ids)
        return sentence(itertools.islice(turns, len(self.turn_ids)), self.budget)


def sentence(turns: Iterable[TracedTurn], budget: Mapping[str, float]) -> str:
    advice = advise(summarise(turns, budget), "p95", budget)
    return advice.sentence if advice else ""


async def answer_aside(question: Question) -> str:
    """In a process of its own, since it may read and hold every turn while calls are being paced."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
    )
    answer, _ = await child.communicate(msgspec.json.encode(question))
    return answer.decode(errors="replace")


if __name__ == "__main__":
    if hasattr(os, "nice"):  # not on Windows
        os.nice(10)
    sys.stdout.buffer.write(
        msgspec.json.decode(sys.stdin.buffer.read(), type=Question).answer().encode(errors="replace")
    )
