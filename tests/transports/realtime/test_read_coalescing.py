"""A silent call's socket is read in batches, and the caller never notices."""

import asyncio
import base64
import json

import pytest
from websockets.asyncio.client import connect

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, silence, to_pcm16
from antiphon_app.simulate.microphone import FRAME
from antiphon_app.transports.realtime.protocol import READ_DELAY_S, RealtimeProtocol
from tests.support.caller import call
from tests.support.fakes import FakeLlm
from tests.support.server import running_server
from tests.support.wire import message, wire_call


def detection(value):
    return {"type": "realtime", "audio": {"input": {"turn_detection": value}}}


@pytest.mark.virtual
async def test_coalescing_begins_after_a_silence_and_ends_with_the_first_word():
    async with wire_call() as client:
        assert not client.read_delay_s()
        await client.say("", then_silence=1.5)
        assert client.read_delay_s()
        await client.say("What time is it?", then_silence=0)
        assert not client.read_delay_s()
        await client.say("", then_silence=10)
        assert client.responses and client.read_delay_s()
        await asyncio.sleep(5)  # the microphone is off, so nothing would be saved
        assert not client.read_delay_s()


@pytest.mark.virtual
@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("antiphon.hello", {}),
        ("conversation.item.create", {"item": message("Hello")}),
        ("session.update", {"session": detection(None)}),
        ("session.update", {"session": detection({"type": "server_vad", "create_response": False})}),
    ],
)
async def test_a_client_that_may_ask_for_a_reply_is_never_kept_waiting(kind, fields):
    async with wire_call() as client:
        await client.send(kind, **fields)
        await client.say("", then_silence=3)
        assert not client.read_delay_s()


async def interrupted_call(coalesces, speaks_at):
    """When the first reply became audible, and when it fell silent for an interruption."""
    async with call(
        llm=FakeLlm("This is a reply that goes on for a good while."), microphone=False
    ) as caller:

        async def read_the_socket():
            while True:
                early_s = (caller.microphone.position + FRAME) / CALL_RATE - caller.now
                if early_s > 0:
                    is_delayed = coalesces and caller.session.may_delay_input(READ_DELAY_S)
                    await asyncio.sleep(READ_DELAY_S if is_delayed else early_s)
                await caller.session.hear(caller.microphone.next_frame())

        reading = asyncio.create_task(read_the_socket())
        await asyncio.sleep(speaks_at)
        await caller.say("Go", seconds=0.2)
        await caller.hear_reply_for(1)
        await caller.say("Wait, one more thing")
        reading.cancel()
        assert caller.seen(events.ReplyPaused)
        return tuple(caller.audible()[[0, -1]])


@pytest.mark.virtual
@pytest.mark.parametrize("speaks_at", [2.0, 2.07, 2.15, 2.22, 2.29])
async def test_coalescing_delays_neither_the_reply_nor_its_stopping(speaks_at):
    usual = await interrupted_call(False, speaks_at)
    assert await interrupted_call(True, speaks_at) == pytest.approx(usual, abs=0.01)


async def test_a_real_socket_is_read_again_after_a_delay(monkeypatch):
    delayed, read_delay_s = asyncio.Event(), RealtimeProtocol.read_delay_s

    def watched(protocol):
        if seconds := read_delay_s(protocol):
            delayed.set()
        return seconds

    monkeypatch.setattr(RealtimeProtocol, "read_delay_s", watched)
    audio = base64.b64encode(to_pcm16(silence(2 * CALL_RATE))).decode()
    async with running_server() as server, connect(server.url, proxy=None) as socket, asyncio.timeout(30):
        await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))
        await delayed.wait()
        await socket.send('{"type": "response.create"}')
        done = await anext(event async for event in socket if '"response.done"' in event)
    assert json.loads(done)["response"]["status"] == "completed"
