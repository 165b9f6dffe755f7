"""Whole calls in virtual time: when a turn ends, and what happens before it does."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, silence
from antiphon.call.options import ReplyOptions
from antiphon.errors import RequestError
from tests.support.caller import call
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts, FakeTurnModel

pytestmark = pytest.mark.virtual

QUESTION = "What time is it?"


def wait_after(caller, end):
    return caller.audible(end)[0] - end


async def test_a_question_is_announced_in_order_and_answered():
    async with call() as caller:
        await caller.say(QUESTION)
        await caller.settle()
    kinds = [type(event) for _, event in caller.log if not isinstance(event, events.PartialTranscript)]
    assert list(dict.fromkeys(kinds)) == [
        events.SpeechStarted,
        events.SpeechStopped,
        events.TurnCommitted,
        events.FinalTranscript,
        events.ReplyStarted,
        events.ItemStarted,
        events.ReplyAudio,
        events.ReplyText,
        events.ItemEnded,
        events.ReplyEnded,
        events.TurnTraced,
    ]
    assert caller.llm.last_prompt == [("user", QUESTION)]
    assert caller.seen(events.ReplyEnded)[0].heard == "It is twelve noon."
    assert not caller.gaps


async def test_the_wait_is_the_longer_of_endpointing_and_compute_not_their_sum():
    async with call("turn.min_wait_ms=1200") as caller:
        end = await caller.say(QUESTION)
        await caller.settle()
    assert wait_after(caller, end) == pytest.approx(1.2, abs=0.04)
    assert caller.traces[0]["stages"]["llm"] == 0


async def test_without_speculation_nothing_is_generated_before_the_turn_ends():
    async with call("turn.speculate=false", "turn.min_wait_ms=1200") as caller:
        await caller.say(QUESTION)
        await asyncio.sleep(1.1)
        assert not caller.llm.prompts
        await caller.settle()
    assert caller.outcomes == ["completed"]


async def test_nothing_behind_the_gate_is_heard_stored_or_announced():
    llm = FakeLlm("A secret draft.", "The real answer.")
    async with call("turn.min_wait_ms=1500", llm=llm) as caller:
        await caller.say("Find me a train")
        await asyncio.sleep(1.2)
        assert caller.tts.texts == ["A secret draft."]
        await caller.say("to Leeds.")
        await caller.settle()
    assert llm.last_prompt == [("user", "Find me a train to Leeds.")]
    assert len(caller.seen(events.ReplyStarted)) == 1
    assert "secret" not in repr(caller.log)
    assert caller.traces[0]["metrics"]["drafts_discarded"] == 1


async def test_wasted_drafts_are_bounded():
    async with call("turn.min_wait_ms=1000") as caller:
        for _ in range(15):
            await caller.say("one two")
            await asyncio.sleep(0.5)
        await caller.settle()
    assert len(caller.llm.prompts) < 10
    assert caller.outcomes == ["completed"]


async def test_new_instructions_void_a_draft():
    async with call("turn.min_wait_ms=1500", llm=FakeLlm("Hello there.", "Bonjour.")) as caller:
        await caller.say(QUESTION)
        await asyncio.sleep(1)
        caller.session.configure(replace(caller.session.options, reply=ReplyOptions("Speak French.")))
        await caller.settle()
    assert caller.llm.prompts[-1][0].text == "Speak French."
    assert [ended.heard for ended in caller.seen(events.ReplyEnded)] == ["Bonjour."]


async def test_speech_after_the_endpoint_cancels_the_unheard_reply_and_merges():
    async with call("turn.max_wait_ms=400", llm=FakeLlm(first_token=0.6)) as caller:
        await caller.say("Find me a train")
        await caller.until(events.TurnCommitted)
        await asyncio.sleep(0.2)
        end = await caller.say("to Leeds on Friday.")
        await caller.settle()
    assert caller.outcomes == ["interrupted", "completed"]
    assert caller.llm.last_prompt == [("user", "Find me a train to Leeds on Friday.")]
    assert not len(caller.audible(0, end))


@pytest.mark.parametrize("level_db", [-20, -35])
async def test_a_short_no_after_a_question_is_a_turn(level_db):
    async with call(llm=FakeLlm("Shall I send it?", "All right.")) as caller:
        await caller.say("Write to Ann.")
        await caller.settle()
        end = await caller.say("No.", 0.18, level_db)
        await caller.settle()
    assert caller.transcripts == ["Write to Ann.", "No."]
    assert wait_after(caller, end) < 1


@pytest.mark.parametrize("turn_model", [None, FakeTurnModel(0.9)])
@pytest.mark.parametrize(
    "groups", [("715", "139", "0787"), ("seven one five.", "one three nine.", "0 7 8 6.")]
)
async def test_dictated_digits_stay_one_turn_while_a_question_gets_the_short_wait(groups, turn_model):
    async with call(turn_model=turn_model) as caller:
        for group in groups:
            await caller.say(group, 0.9)
            await asyncio.sleep(0.7)
        await caller.settle()
        end = await caller.say(QUESTION)
        await caller.settle()
    assert caller.transcripts == [" ".join(groups), QUESTION]
    assert caller.time_of(events.TurnCommitted, 1) - end < 0.7


async def test_unbroken_talk_is_cut_into_turns_and_a_later_question_is_answered():
    async with call("turn.max_length_s=20") as caller:
        for _ in range(13):
            await caller.say("talk on the radio", 5)
        await caller.settle()
        await caller.say(QUESTION)
        await caller.settle()
        assert len(caller.session._listener.input.cut(0, 10**9)) < 21 * 16_000
    assert caller.traces[0]["endpoint"]["why"] == "the turn reached turn.max_length_s"
    assert len(caller.transcripts) == 5
    assert (caller.transcripts[-1], caller.outcomes[-1]) == (QUESTION, "completed")


@pytest.mark.parametrize("before", ["nothing", "silence", "a reply"])
async def test_pre_roll_keeps_a_first_word_too_soft_to_be_detected(before):
    async with call(llm=FakeLlm("word " * 30, "Fine.")) as caller:
        if before == "silence":
            await asyncio.sleep(8)
        if before == "a reply":
            caller.type("Hello")
            await caller.hear_reply_for(2)
        await caller.say("Don't", 0.2, level_db=-53)
        await caller.say("send it.")
        await caller.settle()
    assert caller.transcripts == ["Don't send it."]


@pytest.mark.parametrize("reprompt", ["", "Sorry, what was that?"])
async def test_mumbling_closes_promptly_and_leaves_nothing_in_history(reprompt):
    async with call(f"turn.reprompt={reprompt}") as caller:
        end = await caller.say("", 0.8)
        await caller.settle()
        assert caller.time_of(events.SpeechStopped) - end < 1
        assert not caller.llm.prompts
        assert (caller.traces[0]["reply"] or "") == reprompt
        await caller.say(QUESTION)
        await caller.settle()
    assert [text for role, text in caller.llm.last_prompt if role == "user"] == [QUESTION]
    assert caller.outcomes == ["completed" if reprompt else "empty", "completed"]


async def test_a_word_whose_ending_was_too_soft_to_detect_gets_a_second_look():
    async with call() as caller:
        await caller.say("", 0.2)
        await asyncio.sleep(0.12)
        await caller.say("Next.", 0.2, level_db=-53)
        await caller.settle()
    assert caller.transcripts == ["Next."]


async def test_a_stalled_uplink_is_not_a_pause():
    async with call() as caller:
        caller.delay_packets(lambda: max(0, 1.5 - caller.now) if 0.5 < caller.now < 1.5 else 0)
        await caller.say("Tell me about the weather in Leeds today.")
        await caller.settle()
    assert caller.transcripts == ["Tell me about the weather in Leeds today."]
    assert caller.traces[0]["metrics"]["input_stall_ms"] == pytest.approx(1000, abs=50)


async def test_a_turn_whose_audio_stops_coming_still_ends():
    async with call(microphone=False) as caller:
        await caller.session.hear(caller.asr.voice(QUESTION, 1))
        await caller.settle()
    assert caller.outcomes == ["completed"]
    assert caller.traces[0]["endpoint"]["why"] == "audio stopped arriving"


async def test_a_burst_of_audio_makes_the_same_turns_as_real_time():
    async with call(microphone=False) as caller:
        voice, gap = caller.asr.voice, lambda seconds: silence(round(seconds * CALL_RATE))
        parts = [voice("I want the", 1), gap(1), voice("time.", 0.4), gap(2), voice("Who won?", 1), gap(2)]
        await caller.session.hear(np.concatenate(parts))
        await caller.settle()
    assert caller.transcripts == ["I want the time.", "Who won?"]


async def test_a_long_turn_is_not_transcribed_from_its_start_at_every_pause():
    lengths = []

    class Measuring(FakeAsr):
        async def transcribe(self, audio, prefix=""):
            lengths.append(len(audio) / 16_000)
            return await super().transcribe(audio, prefix)

    phrases = [f"part{n} and" for n in range(10)]
    async with call(asr=Measuring()) as caller:
        for phrase in phrases:
            await caller.say(phrase, 3.5)
            await asyncio.sleep(0.6)
        await caller.settle()
    assert caller.transcripts == [" ".join(phrases)]
    assert max(lengths) < 13


async def test_partials_are_revised_with_a_stable_prefix_and_then_there_is_one_final():
    sentence = "Please tell me how far away the nearest station is."
    async with call() as caller:
        await caller.say(sentence, 4)
        await caller.settle()
    partials = caller.seen(events.PartialTranscript)
    assert len({partial.text for partial in partials}) > 3
    assert all(partial.text.startswith(partial.stable) for partial in partials)
    assert len(partials[-1].stable) > len(sentence) / 2
    assert caller.transcripts == [sentence]


async def test_a_goodbye_is_played_to_its_end_before_the_call_closes():
    async with call(llm=FakeLlm("bye " * 19 + "now."), tts=FakeTts(0.1)) as caller:
        caller.type("Goodbye")
        await caller.session.close(drain_s=10)
        assert caller.now > 6
    assert caller.outcomes == ["completed"]


async def test_closing_does_not_wait_for_a_reply_beyond_its_bound():
    async with call(llm=FakeLlm("bye " * 100)) as caller:
        caller.type("Goodbye")
        await caller.session.close(drain_s=2)
        assert caller.now == pytest.approx(2, abs=0.1)
    assert caller.outcomes == ["hung_up"]


async def test_push_to_talk_ends_a_turn_only_when_asked():
    async with call() as caller:
        caller.session.configure(replace(caller.session.options, detects_turns=False))
        with pytest.raises(RequestError, match="no audio"):
            caller.session.commit()
        await caller.say("Forget this.")
        await asyncio.sleep(0.05)
        caller.session.clear()
        await caller.say("What time")
        await asyncio.sleep(7)
        await caller.say("is it?")
        assert not caller.log
        caller.session.commit()
        caller.session.reply()
        await caller.settle()
    assert caller.llm.last_prompt == [("user", QUESTION)]
    assert caller.outcomes == ["completed"]


async def test_a_client_that_asks_for_replies_itself_gets_no_speculation():
    async with call() as caller:
        caller.session.configure(replace(caller.session.options, auto_reply=False))
        await caller.say("Who won?")
        await caller.settle()
        await caller.say(QUESTION)
        await caller.settle()
        assert not caller.llm.prompts
        caller.session.reply()
        await caller.settle()
    assert caller.outcomes == ["unanswered", "completed"]


async def test_a_stalling_model_is_spoken_as_far_as_it_has_got():
    async with call(llm=FakeLlm(["It is about ", "noon."], per_token=4)) as caller:
        caller.type(QUESTION)
        await caller.settle()
    assert caller.audible()[0] < 2.5
    assert caller.traces[0]["reply"] == "It is about noon."


async def test_wordless_text_never_reaches_the_voice():
    async with call(llm=FakeLlm(["Well", "...", " OK", "!", " 🙂", "\n\n"], "🙂", "42")) as caller:
        for _ in range(3):
            caller.type("Go on")
            await caller.settle()
    assert caller.outcomes == ["completed", "empty", "completed"]
    assert caller.tts.texts[-1] == "42"


async def test_thoughts_are_silent_and_their_time_is_traced():
    async with call(llm=FakeLlm(["<th", "ink>", *[" hmm"] * 20, "</thi", "nk>", "Noon."])) as caller:
        caller.type(QUESTION)
        await caller.settle()
    (generation,) = (span for span in caller.traces[0]["spans"] if span["name"] == "generation")
    assert caller.tts.texts == ["Noon."]
    assert generation["notes"]["thinking_ms"] == pytest.approx(450, abs=30)


async def test_each_delay_is_charged_to_its_stage_and_the_stages_sum_to_the_wait():
    llm = FakeLlm("One two three four.", first_token=0.4, per_token=0.0625)
    async with call(asr=FakeAsr(0.3), llm=llm, tts=FakeTts(0.2)) as caller:
        end = await caller.say(QUESTION)
        await caller.settle()
    (trace,) = caller.traces
    expected = {
        "endpoint": 110,
        "queue": 0,
        "asr": 300,
        "llm": 400,
        "chunk": 250,
        "tts": 200,
        "playout": 0,
        "network": 0,
    }
    assert trace["stages"] == pytest.approx(expected, abs=25)
    assert sum(trace["stages"].values()) == pytest.approx(trace["first_audio_ms"], abs=0.01)
    assert trace["first_audio_ms"] == pytest.approx(wait_after(caller, end) * 1000, abs=20)


async def test_a_model_that_can_reads_a_long_turn_s_settled_words_while_it_is_spoken():
    class Reader(FakeLlm):
        read = ()

        async def prefill(self, messages, tools=()):
            self.read += (messages[-1].text,) * (messages[-1].role == "user")

    said = "Please find me a train to Leeds on Friday that leaves after six."
    async with call(llm=Reader()) as caller:
        await caller.say(said, 4)
        await caller.settle()
    assert len(caller.llm.read) >= 2 and all(said.startswith(start) for start in caller.llm.read)
    assert (caller.outcomes, caller.llm.last_prompt) == (["completed"], [("user", said)])
