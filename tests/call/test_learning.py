"""Whole calls in virtual time: what is learned of a caller, and what a cut-in costs."""

import asyncio

import pytest

from antiphon import events
from antiphon.engines.capabilities import embedded
from tests.support.caller import call
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts, FakeTurnModel

pytestmark = pytest.mark.virtual

REQUEST = "Lock the front door."
OFFER = "I found a table. Shall I book that table for you now?"


def quick_call(*settings, llm=None, **options):
    llm = llm or FakeLlm(first_token=0.03, per_token=0.005)
    return call(*settings, asr=FakeAsr(0.05), llm=llm, tts=FakeTts(0.03, timings=True), **options)


async def wait_after(caller, *phrases, pause_s=0.0):
    for phrase in phrases[:-1]:
        await caller.say(phrase)
        await asyncio.sleep(pause_s)
    end = await caller.say(phrases[-1])
    await caller.settle()
    return caller.audible(end)[0] - end


async def fluent_turns(caller, count=5):
    return [await wait_after(caller, REQUEST) for _ in range(count)]


@pytest.mark.parametrize("turn_model", [None, FakeTurnModel(0.8)])
async def test_a_fluent_caller_is_answered_sooner_as_the_call_goes_on(turn_model):
    async with quick_call(turn_model=turn_model) as caller:
        waits = await fluent_turns(caller, 8)
    assert waits[0] > 0.7 and waits[3] < 0.45 and 0.29 < waits[-1] < 0.36


async def test_one_setting_turns_learning_off():
    async with quick_call("turn.learn=false") as caller:
        waits = await fluent_turns(caller)
    assert min(waits) > 0.64


async def test_a_caller_who_pauses_is_given_longer_than_those_pauses():
    async with quick_call() as caller:
        await wait_after(caller, "Lock the front door and", "dim the lights.", pause_s=1.0)
        await wait_after(caller, "Open the garage", "for my sister.", pause_s=0.9)
    assert caller.outcomes == ["completed", "completed"]


@pytest.mark.parametrize("opening", ["My number is 4 1 5", "I would like, um,"])
async def test_a_fluent_caller_who_begins_to_dictate_or_hesitate_gets_room(opening):
    async with quick_call() as caller:
        await fluent_turns(caller)
        await wait_after(caller, opening, "and that is all.", pause_s=0.95)
    assert caller.outcomes == ["completed"] * 6


async def test_someone_who_dictates_briskly_is_not_kept_waiting():
    async with quick_call() as caller:
        waits = [await wait_after(caller, "The code is 4 1 5") for _ in range(5)]
    assert waits[0] > 1.8 and waits[-1] < 1.0


async def test_a_cut_in_stops_at_once_leaves_no_fragment_and_is_not_repeated():
    async with quick_call() as caller:
        await fluent_turns(caller)
        await caller.say("Open the garage")
        await caller.hear_reply_for(0.4)
        resumed = caller.now
        end = await caller.say("for my sister.")
        await caller.settle()
        assert caller.audible(resumed, end)[-1] - resumed < 0.15
        assert caller.llm.last_prompt[-2:] == [
            ("assistant", "It is twelve noon."),
            ("user", "Open the garage for my sister."),
        ]
        await wait_after(caller, "Open the garage", "for my brother.", pause_s=0.7)
    assert [trace["endpoint"]["cut_in"] for trace in caller.traces[5:]] == [True, False, False]


async def test_a_cut_in_on_the_first_reply_stops_before_echo_has_been_ruled_out():
    async with quick_call() as caller:
        await caller.say("Open the garage")
        await caller.hear_reply_for(0.2)
        resumed = caller.now
        end = await caller.say("for my sister.")
        await caller.settle()
    assert caller.audible(resumed, end)[-1] - resumed < 0.17  # the loudspeaker holds 60 ms of that
    assert caller.llm.last_prompt == [("user", "Open the garage for my sister.")]


async def test_stop_just_after_a_reply_begins_teaches_nothing():
    async with quick_call() as caller:
        await caller.say(REQUEST)
        await caller.hear_reply_for(0.3)
        await caller.say("Stop.")
        await caller.settle()
        assert caller.session.pauses.speech_ms == (0,)


async def test_what_one_call_learned_can_be_handed_to_the_next():
    async with quick_call() as caller:
        await fluent_turns(caller)
    learned = caller.traces[-1]["endpoint"]["pauses"]
    async with quick_call(f"turn.pauses.speech_ms={learned['speech_ms']}") as caller:
        assert await wait_after(caller, REQUEST) < 0.4


@pytest.mark.parametrize(("question", "is_quick"), [(OFFER, True), ("What would you like?", False)])
async def test_yes_needs_no_wait_only_after_a_question_that_asks_for_it(question, is_quick):
    llm = FakeLlm(question, "Done.", first_token=0.03, per_token=0.005)
    async with quick_call(llm=llm, turn_model=FakeTurnModel(0.5)) as caller:
        caller.type("Find me a table.")
        await caller.settle()
        assert (await wait_after(caller, "Yes.") < 0.4) == is_quick


@pytest.mark.parametrize("early_s", [0.3, 0.6, 0.9])
async def test_yes_just_before_a_question_ends_is_its_answer(early_s):
    async with quick_call(llm=FakeLlm(OFFER, "Booked.")) as caller:
        caller.type("Find me a table.")
        await caller.hear_reply_for(0.3 * len(OFFER.split()) - early_s)
        await caller.say("Yes.")
        await caller.settle()
    assert caller.llm.last_prompt[-1] == ("user", "Yes.")
    assert caller.seen(events.ReplyEnded)[-1].heard == "Booked."


async def test_an_answer_in_which_nothing_was_heard_gets_the_question_again_once():
    async with quick_call(llm=FakeLlm(OFFER)) as caller:
        caller.type("Find me a table.")
        await caller.settle()
        for _ in range(2):
            await caller.say("", 0.3)
            await caller.settle()
    heard = [event.heard for event in caller.seen(events.ReplyEnded)]
    assert heard == [OFFER, "Shall I book that table for you now?"]


async def test_a_wordless_sound_is_not_committed_however_slow_the_recogniser():
    async with call(asr=FakeAsr(4)) as caller:
        await caller.say("", 0.3)
        await caller.settle()
    assert not caller.seen(events.TurnCommitted) and not caller.seen(events.ReplyStarted)


async def test_a_pass_that_began_in_a_gap_between_words_becomes_a_partial():
    async with quick_call(asr_capabilities=embedded(checks_prefix=True)) as caller:
        await asyncio.sleep(1)
        await wait_after(caller, "Lock the door", "at once.", pause_s=0.09)
    spans = caller.traces[0]["spans"]
    names = [span["name"] for span in spans]
    assert (names.count("speech"), names.count("pause"), names.count("asr")) == (1, 1, 1)
    assert spans[names.index("asr")]["start_ms"] < 80
    assert "Lock the door" in [event.text for event in caller.seen(events.PartialTranscript)]
    assert caller.transcripts == ["Lock the door at once."]
