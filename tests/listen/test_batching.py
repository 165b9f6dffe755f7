"""Packets that wait to be listened to together change nothing that a caller could notice."""

import asyncio

import pytest

from antiphon import events
from antiphon.listen import listener
from antiphon.listen.audio_input import AudioInput
from antiphon.trace import vitals
from tests.support.caller import call
from tests.support.fakes import FakeLlm


@pytest.mark.virtual
@pytest.mark.parametrize("lead_in", [1, 1.07, 1.13])
async def test_a_turn_and_an_interruption_are_noticed_as_soon(lead_in, monkeypatch):
    batches, advance = [], AudioInput.advance
    monkeypatch.setattr(AudioInput, "advance", lambda self: batches.append(1) or advance(self))
    monkeypatch.setattr(vitals, "CROWD", 1)

    async def times():
        batches.clear()
        async with call(llm=FakeLlm("This is a long answer, and it goes on for a good while yet.")) as caller:
            await asyncio.sleep(lead_in)
            await caller.say("tell me a story")
            await asyncio.sleep(2)
            await caller.say("no stop that now")
        kinds = (events.SpeechStarted, events.ReplyAudio, events.ReplyPaused)
        return [caller.time_of(kind) for kind in kinds], len(batches)

    together, few = await times()
    monkeypatch.setattr(listener.Listener, "_can_wait", lambda *_: False)
    one_by_one, many = await times()
    assert together == pytest.approx(one_by_one, abs=0.001) and few < 0.7 * many
