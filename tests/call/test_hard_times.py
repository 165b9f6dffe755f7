"""Whole calls in virtual time: what the caller hears when an engine fails, or the machine is busy."""

import asyncio

import pytest
from structlog.testing import capture_logs

from antiphon import events
from antiphon.engines.capabilities import Capabilities
from antiphon.errors import EngineError
from antiphon.settings import FaultSettings
from tests.support.caller import call
from tests.support.fakes import FakeLlm, FakeTurnModel
from tests.support.wire import wire_call

pytestmark = pytest.mark.virtual

QUESTION = "What time is it?"
APOLOGY = FaultSettings().apology
DOWN = EngineError("the server is down")


async def fail_once(caller, stage):
    getattr(caller, stage).failure = DOWN
    await caller.say(QUESTION)
    await caller.settle()
    getattr(caller, stage).failure = None


@pytest.mark.parametrize("stage", ["asr", "llm", "tts"])
async def test_a_failure_is_apologised_for_and_the_next_turn_works(stage):
    async with call() as caller:
        await fail_once(caller, stage)
        assert len(caller.audible())
        await caller.say(QUESTION)
        await caller.settle()
    assert caller.outcomes == ["failed", "completed"]
    assert caller.seen(events.TurnFailed) == [events.TurnFailed("the server is down")]
    assert (caller.traces[0]["reply"], caller.traces[0]["first_audio_ms"]) == (APOLOGY, None)


@pytest.mark.parametrize("stage", ["asr", "llm"])
async def test_the_apology_can_be_turned_off(stage):
    async with call("faults.apology=", llm=FakeLlm([DOWN])) as caller:
        await fail_once(caller, stage)
    assert caller.outcomes == ["failed"] and not len(caller.audible())


async def test_what_a_failing_model_wrote_is_spoken_before_the_apology():
    async with call(llm=FakeLlm(["It is", " about", DOWN])) as caller:
        caller.type(QUESTION)
        await caller.settle()
    assert (caller.outcomes, caller.traces[0]["reply"]) == (["failed"], f"It is about {APOLOGY}")


async def test_a_failure_in_a_pause_is_never_heard_if_the_user_goes_on():
    async with call(llm=FakeLlm([DOWN], [DOWN], "Noon.", first_token=0.01)) as caller:
        await caller.say("What time")
        await asyncio.sleep(0.5)
        await caller.say("is it?")
        await caller.settle()
    assert (caller.outcomes, caller.traces[0]["reply"], len(caller.llm.prompts)) == (
        ["completed"],
        "Noon.",
        3,
    )


@pytest.mark.parametrize(
    "response", [{}, {"conversation": "none", "output_modalities": ["text"]}], ids=["spoken", "out of band"]
)
async def test_a_reply_cancelled_in_the_moment_that_it_fails_leaves_nothing_behind(response):
    for steps in range(30):  # of the event loop, which is more than the failure takes to surface
        with capture_logs() as logs:
            async with wire_call(llm=FakeLlm([DOWN], first_token=0)) as client:
                await client.ask(QUESTION, **response)
                await asyncio.sleep(0)
                [created] = client.seen("response.created")
                for _ in range(steps):
                    await asyncio.sleep(0)
                await client.send("response.cancel", response_id=created["response"]["id"])
                await asyncio.sleep(1)
        assert asyncio.all_tasks() == {asyncio.current_task()}, steps
        assert [entry for entry in logs if entry["log_level"] == "error"] == [], steps


async def test_an_apology_can_be_interrupted_and_its_turn_keeps_the_reason():
    async with call(llm=FakeLlm([DOWN], [DOWN], "Noon.")) as caller:
        await caller.say(QUESTION)
        await caller.hear_reply_for(0.8)
        await caller.say("Tell me the time please.")
        await caller.settle()
    assert caller.outcomes == ["interrupted", "completed"]
    assert "the server is down" in caller.traces[0]["error"]


@pytest.mark.parametrize("is_loaded", [False, True])
async def test_load_sheds_partials_and_drafts_but_not_the_answer(is_loaded):
    async with call(is_loaded=lambda: is_loaded) as caller:
        await caller.say("Please tell me what the time is", 2.5)
        await asyncio.sleep(0.55)
        await caller.say("in Leeds today?")
        await caller.settle()
    (trace,) = caller.traces
    assert trace["outcome"] == "completed" and trace["transcript"].endswith("in Leeds today?")
    assert any(span["name"] == "partial" for span in trace["spans"]) is not is_loaded
    assert len(caller.llm.prompts) == (1 if is_loaded else 2)
    assert any(span["name"] == "pause" and span["notes"].get("shed") for span in trace["spans"]) is is_loaded


async def test_beside_a_remote_recogniser_a_short_pause_does_not_run_the_turn_model():
    async with call(asr_capabilities=Capabilities(), turn_model=FakeTurnModel(0.01)) as caller:
        for words in ("Please tell me", "what the time", "is in Leeds."):
            await caller.say(words)
            await asyncio.sleep(0.3)
        await caller.settle()
    (trace,) = caller.traces
    assert [span["name"] for span in trace["spans"]].count("turn_model") == 1
    assert trace["endpoint"]["wait_ms"] > 1000
