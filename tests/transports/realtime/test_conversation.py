"""Items, responses and the session's fields, in virtual time."""

import asyncio
import base64

import numpy as np
import pytest

from antiphon.audio.g711 import A_LAW, MU_LAW
from antiphon.audio.pcm import to_pcm16
from antiphon.audio.resample import Resampler
from antiphon.engines.capabilities import VoiceTraits
from antiphon.engines.runtime.job import Voicing, current_job, note
from antiphon.errors import EngineError
from tests.support.fakes import FakeLlm, FakeTts
from tests.support.wire import message, wire_call

pytestmark = pytest.mark.virtual

STORY = "This is one sentence of a story. " * 3
TEXT = {"output_modalities": ["text"]}


def detection(**fields):
    return {"input": {"turn_detection": {"type": "server_vad", **fields}}}


async def test_items_can_be_inserted_retrieved_and_deleted():
    async with wire_call() as client:
        await client.add(message("One", id="a"))
        await client.add(message("Three", id="c"))
        await client.add(message("Two", "assistant", id="b"), previous_item_id="a")
        await client.add(message("Rule", "system", id="z"), previous_item_id="root")
        await client.add(message("Gone", id="d"))
        assert (await client.send("conversation.item.delete", item_id="d"))["item_id"] == "d"
        found = (await client.send("conversation.item.retrieve", item_id="b"))["item"]
        await client.ask()
        await client.done()
    assert found["content"] == [{"type": "output_text", "text": "Two"}]
    assert [e["previous_item_id"] for e in client.seen("conversation.item.added")] == [
        None,
        "a",
        "a",
        None,
        "c",
        "c",
    ]
    assert [m.text for m in client.llm.prompts[0][1:]] == ["Rule", "One", "Two", "Three"]


async def test_spoken_items_are_retrieved_with_what_was_said_and_heard():
    async with wire_call(tts=FakeTts(timings=True)) as client:
        await client.say("What time is it?")
        reply_id = (await client.done())["output"][0]["id"]
        await client.send("conversation.item.truncate", item_id=reply_id, content_index=0, audio_end_ms=650.0)
        ids = client.seen("input_audio_buffer.committed")[0]["item_id"], reply_id
        found = [(await client.send("conversation.item.retrieve", item_id=each))["item"] for each in ids]
    assert [item["content"] for item in found] == [
        [{"type": "input_audio", "transcript": "What time is it?"}],
        [{"type": "output_audio", "transcript": "It is"}],
    ]
    (delta,) = client.seen("conversation.item.input_audio_transcription.delta")
    assert (delta["item_id"], delta["delta"]) == (ids[0], "What time is it?")


async def test_an_item_of_audio_is_transcribed():
    async with wire_call() as client:
        audio = base64.b64encode(to_pcm16(client.asr.voice("Who won?", 1))).decode()
        item = {"type": "message", "role": "user", "content": [{"type": "input_audio", "audio": audio}]}
        await client.add(item)
        await client.ask()
        await client.done()
        client.asr.failure = EngineError("down")
        await client.add(item)
        assert (await client.until("error"))["error"]["param"] == "item.content.0.audio"
    assert client.llm.last_prompt == [("user", "Who won?")]


async def test_text_only_output_never_uses_the_voice():
    tts = FakeTts()
    async with wire_call(llm=FakeLlm("It is **noon**."), tts=tts) as client:
        await client.update(**TEXT)
        await client.say("What time is it?")
        response = await client.done()
        await client.ask("Thanks")
        await client.done()
    assert [event["delta"] for event in client.seen("response.output_text.delta")][:3] == [
        "It",
        " is",
        " **noon**.",
    ]
    assert response["output"][0]["content"] == [{"type": "output_text", "text": "It is **noon**."}]
    assert not tts.texts and client.llm.last_prompt[1] == ("assistant", "It is **noon**.")


async def test_an_out_of_band_response_runs_beside_the_reply_and_leaves_no_mark():
    async with wire_call(llm=FakeLlm(STORY, "support", "Bye.")) as client:
        await client.add(message("Help", id="q"))
        await client.ask()
        await client.until("response.output_audio.delta")
        context = [{"type": "item_reference", "id": "q"}, message("Classify it.")]
        await client.ask(
            conversation="none", metadata={"k": "v"}, instructions="Sort.", input=context, **TEXT
        )
        aside, reply = await client.done(), await client.done()
        await client.ask("Thanks")
        await client.done()
    assert (aside["metadata"], aside["conversation_id"]) == ({"k": "v"}, None)
    assert (aside["output"][0]["content"][0]["text"], reply["status"]) == ("support", "completed")
    assert [m.text for m in client.llm.prompts[1]] == ["Sort.", "Help Classify it."]
    assert client.llm.last_prompt == [("user", "Help"), ("assistant", STORY.strip()), ("user", "Thanks")]
    assert client.llm.prompts[2][0] == client.llm.prompts[0][0]
    assert len(client.seen("conversation.item.added")) == 4


async def test_out_of_band_responses_can_be_spoken_or_cancelled_and_are_bounded():
    async with wire_call() as client:
        await client.ask(conversation="none", input=[], instructions="Say the time.")
        assert (await client.done())["output"][0]["content"][0]["transcript"] == "It is twelve noon."
        for _ in range(4):
            await client.ask(conversation="none", **TEXT)
        one_more = {"conversation": "none", **TEXT}
        assert await client.refused("response.create", response=one_more) == "response.conversation"
        await client.send("response.cancel", response_id=client.seen("response.created")[2]["response"]["id"])
        statuses = [(await client.done())["status"] for _ in range(4)]
    assert statuses == ["cancelled"] + ["completed"] * 3 and "conversation.item.added" not in client.types


async def test_max_output_tokens_and_usage():
    def counting(_):
        note(prompt_tokens=50, cached_tokens=30, output_tokens=7)
        return "Fine."

    async with wire_call(llm=FakeLlm(STORY, counting)) as client:
        assert (await client.update(max_output_tokens=3))["max_output_tokens"] == 3
        await client.ask("Go")
        short = await client.done()
        await client.ask("Go", max_output_tokens="inf")
        usage = (await client.done())["usage"]
    assert (short["status"], short["status_details"]["reason"]) == ("incomplete", "max_output_tokens")
    assert (short["output"][0]["content"][0]["transcript"], short["usage"]["output_tokens"]) == (
        "This is one",
        3,
    )
    assert short["usage"]["input_tokens"] > 20 and client.llm.aborted == 1
    assert (usage["total_tokens"], usage["input_token_details"]["cached_tokens"]) == (57, 30)


@pytest.mark.parametrize(("name", "law"), [("audio/pcmu", MU_LAW), ("audio/pcma", A_LAW)])
async def test_g711_both_ways(name, law):
    down = Resampler(24_000, 8000)
    async with wire_call() as client:
        await client.update(audio={side: {"format": {"type": name}} for side in ("input", "output")})
        await client.say("Who won?", encode=lambda samples: law.encode(down.push(samples)))
        await client.done()
    audio = law.decode(
        b"".join(base64.b64decode(e["delta"]) for e in client.seen("response.output_audio.delta"))
    )
    assert client.llm.last_prompt == [("user", "Who won?")]
    assert client.seen("input_audio_buffer.speech_stopped")[0]["audio_end_ms"] == pytest.approx(500, abs=40)
    assert len(audio) == pytest.approx(1.2 * 8000, abs=2)
    assert np.abs(np.fft.rfft(audio)).argmax() * 8000 / len(audio) == pytest.approx(440, abs=1)


async def test_voice_and_speed_reach_the_engine_for_a_call_or_one_response():
    class Noting(FakeTts):
        def stream(self, text, context=""):
            voicings.append(current_job().voicing)
            return super().stream(text, context)

    voicings, traits = [], VoiceTraits("ann", frozenset({"bob"}), changes_speed=True)
    async with wire_call(llm=FakeLlm("Hi."), tts=Noting(), voice_traits=traits) as client:
        assert (await client.update(audio={"output": {"voice": "marin"}}))["audio"]["output"][
            "voice"
        ] == "ann"
        await client.update(audio={"output": {"voice": {"id": "bob"}}})
        await client.update(audio={"output": {"speed": 1.25}})
        for response in ({"audio": {"output": {"voice": "alloy"}}}, {}):
            await client.ask("Hi", **response)
            await client.done()
    assert voicings[-2:] == [Voicing(None, 1.25), Voicing("bob", 1.25)]


async def test_without_interruption_the_reply_plays_on_and_the_user_is_answered_after_it():
    async with wire_call(llm=FakeLlm(STORY, "Noon.")) as client:
        await client.update(audio=detection(interrupt_response=False))
        await client.ask("A story")
        await client.until("response.output_audio.delta")
        await client.say("What time is it?")
        assert [(await client.done())["status"] for _ in range(2)] == ["completed"] * 2
    assert client.types.index("input_audio_buffer.committed") < client.types.index("response.done")
    assert client.llm.last_prompt[1:] == [("assistant", STORY.strip()), ("user", "What time is it?")]


async def test_a_long_silence_is_a_turn_if_the_client_asks_for_that():
    async with wire_call() as client:
        await client.update(audio=detection(idle_timeout_ms=5000))
        await client.say("", then_silence=4)
        await client.say("Who won?", then_silence=6)
        assert len(client.responses) == 1
        await client.say("", then_silence=4)
        await client.update(audio=detection())
        await asyncio.sleep(20)
    (timeout,) = client.seen("input_audio_buffer.timeout_triggered")
    assert timeout["audio_end_ms"] - timeout["audio_start_ms"] == pytest.approx(5000, abs=150)
    assert client.seen("input_audio_buffer.committed")[1]["item_id"] == timeout["item_id"]
    assert len(client.responses) == 2 and "said nothing" in client.llm.last_prompt[-1][1]


async def test_clearing_the_output_buffer_ends_the_reply():
    async with wire_call(llm=FakeLlm(STORY)) as client:
        await client.ask("A story")
        await client.until("response.output_audio.delta")
        cleared = await client.send("output_audio_buffer.clear")
    assert [(r["id"], r["status"]) for r in client.responses] == [(cleared["response_id"], "cancelled")]


async def test_the_greeting_comes_in_the_format_of_the_clients_first_update():
    async with wire_call("llm.greeting=Hello there.", tts=FakeTts(delay=0)) as client:
        await asyncio.sleep(0.1)
        await client.update(audio={"output": {"format": {"type": "audio/pcmu"}}})
        await client.done()
    sent = sum(len(base64.b64decode(event["delta"])) for event in client.seen("response.output_audio.delta"))
    assert sent == pytest.approx(0.6 * 8000, abs=2)


@pytest.mark.parametrize("preset", [None, {"instructions": "Be brief."}])
async def test_the_session_that_is_shown_can_be_sent_back(preset):
    async with wire_call(preset=preset) as client:
        shown = await client.update(
            audio={"input": {"turn_detection": {"type": "semantic_vad", "eagerness": "low"}}}
        )
        assert await client.update(**shown) == shown
    assert shown["audio"]["input"]["turn_detection"]["eagerness"] == "low"
    assert client.session.options.turn.eagerness == 0.2
