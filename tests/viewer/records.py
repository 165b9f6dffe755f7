"""Trace records: written by hand with only what is required, or made by a real session in virtual time."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from antiphon.audio.pcm import CALL_RATE, silence, to_wav
from antiphon.settings import BudgetSettings
from antiphon.trace.budget import budget_lines
from tests.support.caller import call
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts, FakeTurnModel
from tests.support.virtual_time import VirtualTimeLoop

BUDGET = budget_lines(BudgetSettings())
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def bare(turn=1, **stages):
    stages = stages or {"endpoint": 200, "asr": 100}
    required = {"version": 1, "call_id": "call_a", "turn": turn, "outcome": "completed"}
    return required | {"first_audio_ms": sum(stages.values()), "stages": stages}


def timed(turn, **stages):
    return bare(turn, **stages) | {"time": (NOON + timedelta(seconds=turn)).isoformat()}


def line(record):
    return json.dumps(record).encode() + b"\n"


def append(path, *pieces):
    with path.open("ab") as file:
        file.writelines(piece if isinstance(piece, bytes) else line(piece) for piece in pieces)


def recorded(record, folder, name="call_a.wav", seconds=4):
    (folder / "recordings").mkdir(exist_ok=True)
    (folder / "recordings" / name).write_bytes(to_wav(silence(seconds * CALL_RATE), CALL_RATE))
    return record | {"recording": {"file": f"recordings/{name}", "zero_ms": 2000}}


def session_records():
    """The first has a discarded reply and a slow transcript. The rest vary which stage hides which."""

    async def calls():
        return [
            *await _call(asr=0.45, turn_model=FakeTurnModel(0.5)),
            *await _call("turn.min_wait_ms=900", round_trip_s=0.15),
            *await _call("turn.speculate=false", llm=0.4),
            *await _call("turn.max_wait_ms=250", asr=0.03, tts=0.3, turn_model=FakeTurnModel(0.9)),
        ]

    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        return runner.run(calls())


async def _call(*overrides, asr=0.1, llm=0.15, tts=0.1, round_trip_s=None, turn_model=None):
    engines = {"asr": FakeAsr(asr), "llm": FakeLlm(first_token=llm), "tts": FakeTts(tts)}
    async with call(*overrides, **engines, turn_model=turn_model) as caller:
        caller.transport.round_trip = round_trip_s
        await caller.say("Tell me please", 1.2)
        await asyncio.sleep(0.2)
        await caller.say("what time is it?")
        await caller.settle()
        caller.type("And now?")
        await caller.settle()
        caller.session.configure(replace(caller.session.options, detects_turns=False))
        await caller.say("Who won?")
        caller.session.commit()
        caller.session.reply()
        await caller.settle()
    return caller.traces
