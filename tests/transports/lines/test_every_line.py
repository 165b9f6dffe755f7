"""What holds on every kind of line."""

import asyncio

import pytest

from antiphon import AntiphonError, CallEnded, KeyPressed, TurnTraced, UserSaid
from antiphon.audio.pcm import CALL_RATE
from tests.server.clients import eventually
from tests.support.engine_server import chat, speech, tone, transcription
from tests.support.voices import hum
from tests.transports.lines.serving import calling, switchboard

TELEPHONES = ["twilio", "audiosocket", "sip"]
STORY = "Once upon a time there lived a very old queen who had seven tall daughters and a cat."


@pytest.mark.parametrize("line", [*TELEPHONES, "webrtc"])
async def test_a_greeting_is_interrupted_answered_and_hung_up_on(line):
    async with switchboard("llm.greeting=Hello.") as server, calling(server, line) as phone:
        await phone.hears()
        await eventually(lambda: server.seen(TurnTraced))
        server.engines.chat, server.engines.speech = chat(STORY), speech(tone(5))
        asked_at = phone.microphone.say(hum(0.8, rate=CALL_RATE))
        await phone.hears(after=asked_at + 0.8)
        server.engines.transcription = transcription("Stop, that is enough of that.")
        server.engines.chat, server.engines.speech = chat("All right."), speech(tone(0.3))
        phone.microphone.say(hum(0.8, rate=CALL_RATE))
        await eventually(lambda: len(server.seen(TurnTraced)) == 3)
        await server.call().hang_up()
        await asyncio.wait_for(phone.is_over.wait(), 60)
        await eventually(lambda: not server.admission.calls)
    traces = [event.trace for event in server.seen(TurnTraced)]
    assert [trace["outcome"] for trace in traces] == ["completed", "interrupted", "completed"]
    assert STORY.startswith(traces[1]["reply"]) and traces[1]["reply"] != STORY
    assert (traces[0]["setup"]["transport"], server.seen(CallEnded)[0].reason) == (line, "hung_up")


@pytest.mark.parametrize("line", TELEPHONES)
async def test_keys_are_events_and_then_one_turn(line):
    async with switchboard("call.keys_wait_s=60") as server, calling(server, line) as phone:
        await eventually(lambda: server.told)
        await asyncio.sleep(0.1)
        for key in "12#":
            await phone.press(key)
        await phone.hears()
    assert [event.key for event in server.seen(KeyPressed)] == ["1", "2", "#"]
    assert [event.text for event in server.seen(UserSaid)] == ["[The caller pressed these keys: 12#]"]


@pytest.mark.parametrize("line", TELEPHONES)
async def test_a_peer_that_vanishes_frees_its_slot(line):
    async with switchboard("call.media_timeout_s=1") as server, calling(server, line) as phone:
        await eventually(lambda: server.told)
        phone.speaking.cancel()
        await eventually(lambda: not server.admission.calls)
    assert server.seen(CallEnded)[0].reason == "media_timeout"


@pytest.mark.parametrize("line", ["sip", "webrtc"])
async def test_a_calls_record_has_its_loss(line):
    async with switchboard() as server:
        server.admission.runtime.traces.call_observers.append((ends := []).append)
        async with calling(server, line) as phone:
            phone.loss = 0.3
            await eventually(lambda: server.told and phone.microphone.position > 2 * CALL_RATE)
            await server.call().hang_up()
        await eventually(lambda: ends)
    assert (ends[0]["transport"], ends[0]["loss"]) == (line, pytest.approx(0.3, abs=0.15))


@pytest.mark.parametrize("line", [*TELEPHONES, "webrtc"])
async def test_a_drain_ends_the_call(line):
    async with switchboard() as server, calling(server, line) as phone:
        await eventually(lambda: server.told)
        server.admission.close_within(1)
        await asyncio.wait_for(phone.is_over.wait(), 60)
    assert server.seen(CallEnded)[0].reason == "server_stopping"


@pytest.mark.parametrize("line", ["audiosocket", "webrtc"])
async def test_a_line_that_cannot_transfer_or_send_keys_says_so(line):
    async with switchboard() as server, calling(server, line):
        await eventually(lambda: server.told)
        for action in (server.call().transfer("+15550123"), server.call().send_keys("1")):
            with pytest.raises(AntiphonError, match=f"this {line} line has no way to"):
                await action
