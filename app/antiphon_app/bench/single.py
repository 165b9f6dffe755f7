"""`antiphon bench`: one caller at a time."""

import asyncio
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field

from antiphon_app.bench.accuracy import error_rates
from antiphon_app.bench.clips import Clip
from antiphon_app.bench.figures import Figures, ratio, summarise, summarise_barge_in, summarise_lag
from antiphon_app.bench.turns import MeasuredTurn, take_turn
from antiphon_app.simulate.microphone import Lag
from antiphon_app.simulate.realtime_caller import Target, place_call

SETTLE_S = 1.0  # some servers build a pipeline for each call
THINK_S = 0.3
INTERRUPT_AFTER_S = 0.6


def running_order(clips: Sequence[Clip], turns: int) -> list[Clip]:
    """Shuffled, since a folder is often sorted by speaker; each further pass starts one recording later."""
    shuffled = random.Random(0).sample(clips, len(clips))
    return [shuffled[(turn + turn // len(clips)) % len(clips)] for turn in range(turns)]


@dataclass
class Single:
    order: Sequence[Clip]
    turns_per_call: int
    listen_s: float
    interruptions: int
    language: str | None  # none if the transcripts mean nothing
    turns: list[MeasuredTurn] = field(default_factory=list)
    barging: list[MeasuredTurn] = field(default_factory=list)  # kept apart: they repeat recordings
    lag: Lag = field(default_factory=Lag)

    @property
    def length(self) -> int:
        return len(self.order) + len(self._barging_order())

    async def run(self, target: Target, advance: Callable[[], None]) -> None:
        clips = iter(self.order)
        while len(self.turns) < len(self.order):
            await self._call(target, clips, advance, interrupts=False)
        clips = iter(order := self._barging_order())
        while len(self.barging) < len(order):
            await self._call(target, clips, advance, interrupts=True)

    def _barging_order(self) -> list[Clip]:
        """One to be answered, and then those that interrupt."""
        return running_order(self.order, self.interruptions + 1) if self.interruptions else []

    async def _call(
        self, target: Target, clips: Iterator[Clip], advance: Callable[[], None], interrupts: bool
    ) -> None:
        turns, listen_s = (self.barging, INTERRUPT_AFTER_S) if interrupts else (self.turns, self.listen_s)
        async with place_call(target, self.lag) as call:
            await asyncio.sleep(SETTLE_S)
            for number, clip in enumerate(clips, 1):
                turns.append(await take_turn(call, clip, number, listen_s))
                if not interrupts:
                    await call.stop_reply()
                advance()
                if not call.is_open or (number == self.turns_per_call and not interrupts):
                    break
                await asyncio.sleep(0 if interrupts else THINK_S)

    def figures(self) -> Figures:
        if not self.turns:
            return {}
        by_turn: list[Figures] = [
            {"turn": number, **summarise([turn for turn in self.turns if turn.number == number])}
            for number in sorted({turn.number for turn in self.turns})
        ]
        for row in by_turn:
            row["p50_over_first"] = ratio(row["first_audio_ms"]["p50"], by_turn[0]["first_audio_ms"]["p50"])
        return {
            **summarise(self.turns),
            **error_rates(self.turns if self.language else (), self.language or ""),
            "barge_in": summarise_barge_in(self.barging),
            "caller_lag_ms": summarise_lag(self.lag),
            "by_turn": by_turn,
            "each_turn": [asdict(turn) for turn in self.turns],
        }
