"""What the LLM is given stays whole and true, whatever else is asked of a call."""

import asyncio
import base64
import gc
import weakref
from dataclasses import replace

import pytest

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, to_pcm16
from antiphon.call.options import ReplyOptions
from antiphon.call.response.responses import Responses
from antiphon.call.user_turns import UserTurns
from antiphon.engines.protocols import Transcript
from antiphon.errors import ContextOverflowError
from antiphon.messages import Message
from tests.support.caller import call
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts
from tests.support.wire import message, wire_call

pytestmark = pytest.mark.virtual

STORY = "This is a sentence of a story. " * 12


def refusing_over(characters):
    def reply(messages):
        return [ContextOverflowError("long")] if sum(len(m.text) for m in messages) > characters else "Fine."

    return FakeLlm(reply)


async def exchange(caller, turns):
    for turn in range(turns):
        caller.type(f"Please tell me about the number {turn}.")
        await caller.settle()


@pytest.mark.parametrize("characters", [4000, 10_800])
@pytest.mark.parametrize("in_history", [False, True])
@pytest.mark.parametrize("spoken", [False, True])
async def test_one_response_with_long_instructions_costs_later_prompts_nothing(
    characters, in_history, spoken
):
    async with call(llm=refusing_over(9000), microphone=False) as caller:
        await exchange(caller, 20)
        caller.session.reply(ReplyOptions("x" * characters, spoken=spoken, in_history=in_history))
        await asyncio.sleep(10)
        await exchange(caller, 2)
    assert [role for role, _ in caller.llm.last_prompt].count("user") == 22


async def test_a_draft_that_is_thrown_away_trims_nothing():
    async with call("llm.context_tokens=512", "llm.max_tokens=128", "turn.min_wait_ms=1500") as caller:
        await exchange(caller, 5)
        caller.asr.transcribe = lambda *_: asyncio.sleep(0.1, Transcript("word " * 12 + "x" * 24))
        caller.session.configure(replace(caller.session.options, reply=ReplyOptions("x" * 800)))
        await caller.say("Well", 1)
        await asyncio.sleep(1)
        assert len(caller.llm.last_prompt) < 11
        caller.session.clear()
        caller.session.configure(replace(caller.session.options, reply=ReplyOptions("")))
        await exchange(caller, 1)
    assert len(caller.llm.last_prompt) == 11


@pytest.mark.parametrize("steps", range(4))
async def test_a_turn_that_ends_just_as_its_draft_begins_is_read_once(steps):
    async with call("asr.partials=false") as caller:
        caller.session.watchers.append(end_turn_after(caller, steps))
        await caller.say("Lock the front door.")
        await caller.settle()
    assert {tuple(m.text for m in prompt[1:]) for prompt in caller.llm.prompts} == {("Lock the front door.",)}


def end_turn_after(caller, steps):
    """A watcher that asks for the reply so many turns of the event loop after the last words are known."""

    def later(left):
        if left:
            asyncio.get_running_loop().call_soon(later, left - 1)
        else:
            caller.session.reply()

    return lambda event: isinstance(event, events.PartialTranscript) and later(steps)


class CountingAsr(FakeAsr):
    running = most_running = longest_s = 0

    async def transcribe(self, audio, prefix=""):
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        self.longest_s = max(self.longest_s, len(audio) / LISTEN_RATE)
        try:
            return await super().transcribe(audio, prefix)
        finally:
            self.running -= 1


@pytest.mark.parametrize("gap_s", [0, 0.15])
@pytest.mark.parametrize("delay_s", [0.4, 3])
async def test_a_word_repeated_over_a_reply_has_one_bounded_pass_in_flight(gap_s, delay_s):
    async with call(asr=CountingAsr(delay_s), llm=FakeLlm(STORY * 2)) as caller:
        caller.type("A story")
        await caller.hear_reply_for(1)
        for _ in range(60):
            await caller.say("Yes.", 0.4)
            await asyncio.sleep(gap_s)
        await caller.settle()
    assert (caller.asr.most_running, caller.outcomes) == (1, ["completed"])
    assert caller.asr.longest_s <= 13


async def test_a_long_turn_without_a_pause_is_transcribed_in_pieces_and_loses_no_word():
    words = " ".join(f"w{number}" for number in range(30))
    async with call("asr.partials=false", asr=CountingAsr()) as caller:
        for word in words.split():
            await caller.say(word, 1)
            await asyncio.sleep(0.08)
        await caller.settle()
    assert " ".join(dict.fromkeys(caller.transcripts[0].split())) == words
    assert caller.asr.longest_s <= 13


def spoken_item(client, text):
    audio = base64.b64encode(to_pcm16(client.asr.voice(text, 1))).decode()
    return {"type": "message", "role": "user", "content": [{"type": "input_audio", "audio": audio}]}


@pytest.mark.parametrize("asks_too", [False, True])
async def test_a_cancel_does_not_wait_for_an_items_audio_to_be_transcribed(asks_too):
    now = asyncio.get_running_loop().time
    async with wire_call(asr=FakeAsr(4), llm=FakeLlm(STORY)) as client:
        await client.ask("A story")
        await asyncio.sleep(2)
        began = now()
        await client.add(spoken_item(client, "Who won?"))
        if asks_too:
            await client.ask()
        await client.send("response.cancel")
        assert now() - began < 0.1
        assert [response["status"] for response in client.responses] == ["cancelled"] * (1 + asks_too)
        await asyncio.sleep(10)
        assert len(client.llm.prompts) == 1
        await client.ask()
        await client.done()
    assert client.llm.last_prompt[-1] == ("user", "Who won?")


async def test_requests_keep_their_order_behind_an_item_of_audio():
    async with wire_call(asr=FakeAsr(4)) as client:
        await client.add(spoken_item(client, "Who won"))
        await client.add(message("in 1966?"))
        await client.ask()
        await client.done()
    assert client.llm.last_prompt == [("user", "Who won in 1966?")]


@pytest.mark.parametrize("timings", [False, True])
async def test_a_truncate_at_full_length_keeps_the_words_and_the_draft(timings):
    async with call("turn.min_wait_ms=1500", tts=FakeTts(timings=timings)) as caller:
        await exchange(caller, 1)
        sent = sum(len(audio.samples) for audio in caller.seen(events.ReplyAudio))
        await caller.say("Who won?")
        await asyncio.sleep(1)
        caller.session.truncate(caller.playing, (sent - 1) * 1000 // CALL_RATE)
        await caller.settle()
    assert len(caller.llm.prompts) == 2
    assert caller.llm.last_prompt[1] == ("assistant", "It is twelve noon.")


async def test_a_call_that_has_hung_up_is_held_by_no_timer_and_ignores_later_input():
    async with call("llm.greeting=Hello.") as caller:
        caller.session.configure(replace(caller.session.options, idle_s=60))
        await caller.settle()
        await caller.say("Who")
    told = len(caller.log)
    await caller.session.hear(caller.asr.voice("Who won?", 1))
    caller.session.reply()
    caller.session.reply(ReplyOptions("", spoken=False, context=(Message("user", "Hi"),), in_history=False))
    await asyncio.sleep(1)
    assert len(caller.log) == told
    session = weakref.ref(caller.session)
    del caller
    gc.collect()
    assert session() is None


@pytest.mark.parametrize(
    ("part", "method"), [(Responses, "begin"), (Responses, "open_gate"), (UserTurns, "store_transcript")]
)
async def test_an_effect_that_raises_ends_the_call_with_a_trace(monkeypatch, part, method):
    monkeypatch.setattr(part, method, lambda *_: 1 / 0)
    async with wire_call() as client:
        saying = asyncio.create_task(client.say("Who won?"))
        await client.until("error")
        saying.cancel()
    (trace,) = client.traces
    assert trace["outcome"] == "failed" and "ZeroDivisionError" in trace["error"]
    assert (client.events[-1]["error"]["code"], client.socket.close_code) == ("internal_error", 1011)
