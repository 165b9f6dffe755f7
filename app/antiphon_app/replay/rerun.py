"""The two ways to run a recording again."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from antiphon import events
from antiphon.audio.pcm import Samples
from antiphon.call.session import Session
from antiphon.dialog.journal import encode
from antiphon.dialog.rules import step
from antiphon.dialog.state import Dialog, Policy
from antiphon.dialog.words import Words
from antiphon.trace.record import Record
from antiphon.transport.protocol import Transport
from antiphon_app.replay.recording import RecordedStep, Recording
from antiphon_app.simulate.caller import LoopbackCaller


@dataclass(frozen=True)
class Redecided:
    step: RecordedStep
    state: Dialog
    effects: list[Record]

    @property
    def is_same(self) -> bool:
        """A field that only one of two releases has is no difference."""
        return len(self.effects) == len(self.step.effects) and all(
            now[name] == then[name]
            for now, then in zip(self.effects, self.step.effects, strict=True)
            for name in now.keys() & then.keys()
        )


def redecide(recording: Recording) -> Iterator[Redecided]:
    """Turn-taking is pure, so this needs no engine and no clock. The first fact brings the real policy."""
    state = Dialog(Policy(Words()))
    for recorded in recording.steps:
        state, to_do = step(state, recorded.fact)
        yield Redecided(recorded, state, list(map(encode, to_do)))


async def rehear(new_session: Callable[[Transport], Session], microphone: Samples) -> list[Record]:
    """Plays the user's audio into a new call in real time, and returns that call's traces."""
    caller = LoopbackCaller(new_session)
    caller.microphone.say(microphone, at=0)
    async with caller.calling():
        await caller.until(lambda: caller.microphone.position > len(microphone) and caller.session.is_idle)
    return [traced.record for traced in caller.seen(events.TurnTraced)]


def side_by_side(before: list[Record], after: list[Record]) -> Iterator[tuple[Record | None, Record | None]]:
    """Pairs turns that ended at the same moment of the recording, since settings can split or merge them."""
    turns = [(trace, side) for side, traces in enumerate((before, after)) for trace in traces]
    turns.sort(key=lambda turn: turn[0]["recording"]["zero_ms"])
    paired = False
    for (trace, side), following in itertools.zip_longest(turns, turns[1:]):
        if paired:
            paired = False
        elif following and following[1] != side and _are_together(trace, following[0]):
            paired = True
            yield (following[0], trace) if side else (trace, following[0])
        else:
            yield (None, trace) if side else (trace, None)


def _are_together(one: Record, other: Record) -> bool:
    return bool(abs(one["recording"]["zero_ms"] - other["recording"]["zero_ms"]) < 300)
