"""Each streaming engine, over a real socket, against a stand-in for its service."""

import asyncio

import pytest

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE
from antiphon.audio.resample import Resampler
from antiphon.engines.loader import load_asr, load_tts, open_resources
from antiphon.errors import AntiphonError, EngineError
from antiphon_app.doctor.finding import Verdict
from antiphon_app.doctor.servers import check_engine_servers
from tests.server.clients import eventually
from tests.support.caller import call, settings_with
from tests.support.engine_server import engine_server, transcription
from tests.support.fakes import WORD_S, FakeLlm
from tests.support.services import ASR_TALKS, KEY, TTS_TALKS, Cartesia, Deepgram, ElevenLabs, serving

QUICK = ("turn.max_wait_ms=300", "turn.echo_guard=false", "speech.cache_mb=0")
QUESTION = "could you tell me what time it is?"
STORY = "Once upon a time there lived an old queen."


async def use(service, *overrides):
    """One request, outside any call."""
    settings = settings_with(*service.settings, *overrides)
    async with open_resources(settings) as resources:
        if service.talk.stage == "tts":
            return [speech async for speech in (await load_tts(settings, resources)).stream("It is noon.")]
        audio = Resampler(CALL_RATE, LISTEN_RATE).push(service.ear.voice("hello there", 0.6))
        return await (await load_asr(settings, resources)).transcribe(audio)


@pytest.mark.parametrize("talk", ASR_TALKS)
async def test_audio_goes_once_as_it_is_spoken_and_a_dropped_connection_loses_no_words(talk):
    async with serving(talk) as service:
        async with call(*service.settings, *QUICK, asr=service.ear, llm=FakeLlm("Noon.")) as caller:
            await eventually(lambda: len(service.connections) == 2)  # the start-up's, and this call's
            service.audio_s, opened = 0, len(service.connections)
            await caller.say(QUESTION, 1.6)
            await caller.until(events.TurnTraced)
            assert len(service.connections) == opened and 1.6 < service.audio_s < 2.6
            assert caller.traces[0]["metrics"]["billed_audio_s"] == pytest.approx(service.audio_s, abs=0.05)
            interim = [event.text for event in caller.seen(events.PartialTranscript)]
            assert any(QUESTION.startswith(text) and text != QUESTION for text in interim)
            service.drops_after = 2 * talk.rate
            await caller.say(QUESTION, 1.6)
            await caller.until(events.TurnTraced, 2)
        assert (caller.transcripts, caller.outcomes, service.drops_after) == (
            [QUESTION] * 2,
            ["completed"] * 2,
            None,
        )
        await eventually(lambda: not service.open_connections)


@pytest.mark.parametrize("talk", TTS_TALKS)
async def test_a_barge_in_cancels_speech_and_history_ends_at_a_timed_word(talk):
    async with (
        serving(talk) as service,
        call(*service.settings, *QUICK, llm=FakeLlm(STORY, "All right.")) as caller,
    ):
        await eventually(lambda: len(service.connections) == 2)  # the start-up's, and this call's
        service.finishes_s = 0.28
        caller.type("A story")
        await caller.hear_reply_for(0.7)
        caller.session.cancel()
        await eventually(lambda: service.cancelled_at)
        service.finishes_s = 0
        caller.type("Stop")
        await caller.until(events.TurnTraced, 2)
        cut, whole = caller.traces
        assert len(service.connections) == 2
    assert STORY.startswith(cut["reply"] + " ") and not cut["metrics"]["heard_is_estimate"]
    assert (whole["reply"], whole["metrics"]["billed_characters"]) == ("All right.", len("All right."))


@pytest.mark.parametrize("talk", TTS_TALKS)
async def test_words_are_timed(talk):
    async with serving(talk) as service:
        pieces = await use(service, "tts.speed=4")
    marks = [mark for speech in pieces for mark in speech.words]
    assert [mark.offset for mark in marks] == [2, 5, 11]
    assert [mark.seconds for mark in marks] == pytest.approx([WORD_S, 2 * WORD_S, 3 * WORD_S], abs=0.13)
    assert f"'speed': {1.5 if talk is Cartesia else 1.2}" in str(service.messages)


async def test_answers_that_a_service_does_not_promise_are_not_waited_for(monkeypatch):
    monkeypatch.setattr(Deepgram, "answers_finalize", False)
    monkeypatch.setattr(ElevenLabs, "is_timed", False)
    async with serving(Deepgram) as ear, serving(ElevenLabs) as voice:
        heard, pieces = await use(ear), await use(voice)
    assert (heard.text, heard.end_of_turn) == ("hello there", 0.8)
    assert sum(len(speech.samples) for speech in pieces) == round(3 * WORD_S * CALL_RATE)


@pytest.mark.parametrize("talk", [*ASR_TALKS, *TTS_TALKS])
async def test_each_documented_error_names_its_cause_and_never_the_key(talk):
    async def complaint(*overrides):
        with pytest.raises(EngineError) as raised:
            await use(service, *overrides)
        assert KEY not in str(raised.value)
        return str(raised.value)

    async with serving(talk) as service:
        assert f"set {talk.stage}.api_key" in await complaint(f"{talk.stage}.api_key=wrong")
        service.refusals = [429]
        assert "raise the account's limits" in await complaint()
        service.drops_after = 100
        assert "closed the connection" in await complaint()
        service.error = talk.failure
        assert "out of memory" in await complaint()
        service.error = None
        settings = settings_with(*service.settings)
        (finding,) = await asyncio.to_thread(list, check_engine_servers(settings))
    assert finding.verdict is Verdict.OK


@pytest.mark.parametrize("talk", [ASR_TALKS[0], Cartesia])
async def test_a_connection_that_timed_out_while_idle_is_opened_again_before_it_is_needed(talk):
    async with serving(talk) as service, call(*service.settings, *QUICK, asr=service.ear) as caller:
        await eventually(lambda: len(service.connections) == 2)
        await service.connections[1].close(code=1011, message=b"NET-0001")
        service.refusals = [429]
        await eventually(lambda: len(service.connections) == 3)
        await caller.say(QUESTION, 1.6)
        await caller.until(events.TurnTraced)
    assert caller.outcomes == ["completed"] and len(service.connections) == 3


async def test_a_service_that_stalls_gives_the_whole_turn_to_the_fallback():
    async with serving(Deepgram) as service, engine_server() as spare:
        spare.transcription = transcription("What time is it?")
        fallback = ("fallback.asr.engine=openai", f"fallback.asr.base_url={spare.base_url}")
        async with call(
            *service.settings, *fallback, *QUICK, "faults.asr_deadline_s=1", asr=service.ear
        ) as caller:
            service.finishes_s = 3
            await caller.say(QUESTION, 1.6)
            await caller.until(events.TurnTraced)
    (asr,) = [span for span in caller.traces[0]["spans"] if span["name"] == "asr"]
    assert caller.transcripts == ["What time is it?"] and "gave nothing" in asr["notes"]["fallback"]
    assert len(spare.requests_to("transcription")[-1].body["file"]) > 1.6 * 2 * LISTEN_RATE


@pytest.mark.parametrize("tail", ["", "/v1", "/v2", "/v1/listen", "/v1/"])
async def test_an_address_may_be_given_with_or_without_its_route(tail):
    async with serving(Deepgram) as service:
        service.url = service.url.removesuffix("/v1") + tail
        assert (await use(service)).text == "hello there"


def test_a_hosted_service_needs_a_key():
    with pytest.raises(AntiphonError, match="api_key is needed with engine 'cartesia'"):
        settings_with("tts.engine=cartesia")
