"""A call runs over any transport, and gives each only what it declares that it can take."""

import asyncio

import pytest

from antiphon import events
from antiphon.call.session import Session
from antiphon.transport.loopback import LoopbackTransport
from antiphon.transport.protocol import TransportCapabilities
from antiphon_app.server import limits
from antiphon_app.server.admission import Admission
from antiphon_app.server.call_runner import run_call
from tests.support.caller import PAUSES_AND_REPORTS, call, scripted_engines, settings_with
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts

pytestmark = pytest.mark.virtual

STORY = "This is a sentence of a story. " * 6


async def test_a_line_that_carries_only_audio_holds_a_conversation():
    async with call(llm=FakeLlm(STORY, "Fine.")) as caller:
        caller.transport.capabilities = TransportCapabilities()
        await caller.say("A story.")
        await caller.hear_reply_for(1)
        await caller.say("Something else instead.")
        await caller.settle()
    assert {type(event) for _, event in caller.log} == {events.ReplyAudio}
    assert caller.llm.last_prompt[-1] == ("user", "Something else instead.")


async def test_a_line_that_can_pause_is_sent_far_ahead_and_still_falls_silent_at_once():
    async with call(llm=FakeLlm(STORY)) as caller:
        caller.transport.capabilities = PAUSES_AND_REPORTS
        caller.type("A story")
        await caller.hear_reply_for(2)
        assert sum(len(audio.samples) for audio in caller.seen(events.ReplyAudio)) > 2.9 * 24_000
        start, end = caller.now, await caller.say("Mm-hm.", 0.5)
        await caller.settle()
    assert not len(caller.audible(start + 0.1, end))
    assert caller.traces[0]["reply"] == STORY.strip()


@pytest.mark.parametrize("limit", [limits.IDLE, limits.TOO_LONG, limits.STOPPING])
async def test_the_servers_limits_hold_for_any_transport(limit):
    settings = settings_with("server.max_idle_s=20")
    async with scripted_engines(settings, FakeAsr(), FakeLlm(), FakeTts()) as engines:
        admission, transport = Admission(settings), LoopbackTransport()
        session, max_call_s = Session(engines, settings, transport), 5 if limit is limits.TOO_LONG else None
        running = asyncio.create_task(run_call(session, transport, admission, max_call_s))
        await asyncio.sleep(1)
        if limit is limits.STOPPING:
            admission.close_within(10)
        await running
    assert (transport.reason, admission.limits_reached[limit.code]) == (limit, 1)
