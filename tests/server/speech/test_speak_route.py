import base64
import math

from antiphon.engines.runtime.job import Urgency, Voicing
from antiphon.errors import EngineError
from antiphon_app.server.speech import broadcast, speak_route
from tests.server.speech.serving import eventually, serving, until_steady
from tests.speak.voices import ScriptedVoice, length_s, tone

TEXT = "Your parcel left the depot, and should be there by noon."
CHAPTER = "The boats came back to the harbour one by one that night. " * 1500


def quick(**traits):
    return ScriptedVoice(lambda text: [tone(length_s(text))], **traits)


def stuck():
    return ScriptedVoice(lambda text: [tone(0.5), math.inf])


def of_type(kind, messages):
    return [message for message in messages if message["type"] == kind]


async def test_text_comes_back_as_numbered_audio_at_the_lowest_urgency():
    voice = quick(voices=frozenset({"ann"}), changes_speed=True)
    async with serving(voice) as server, server.client() as client:
        await client.send("speak", id="a", text=TEXT, voice="ann", speed=1.5)
        started, *middle, done = await client.until("done")
    audio = of_type("audio", middle)
    assert (started["type"], started["sample_rate"], started["joined"]) == ("started", 24_000, False)
    assert [message["seq"] for message in audio] == list(range(len(audio)))
    assert [message["chunk"] for message in middle] == sorted(message["chunk"] for message in middle)
    assert "".join(message["text"] for message in of_type("chunk", middle)) == TEXT
    assert sum(len(base64.b64decode(message["audio"])) for message in audio) == 48 * done["audio_ms"]
    assert (done["id"], done["status"], done["audio_ms"], done["chunks"]) == ("a", "completed", 3300, 2)
    assert {(job.urgency(), job.voicing) for job in voice.jobs} == {(Urgency.BACKGROUND, Voicing("ann", 1.5))}


async def test_streamed_text_is_spoken_before_it_has_ended():
    voice = quick()
    async with serving(voice, "speech.max_characters=60") as server, server.client() as client:
        await client.send("speak", id="a", more=True)
        await client.send("text", id="a", text=TEXT[:31], more=True)
        await client.next("audio")
        await client.send("text", id="a", text=TEXT)
        assert (await client.next("error"))["code"] == "text_too_long"
        await client.send("text", id="a", text=TEXT[31:])
        assert (await client.next("done"))["status"] == "completed"
    assert " ".join(voice.texts) == TEXT


async def test_a_full_queue_says_to_retry_and_cancel_frees_the_voice_and_the_place():
    voice = stuck()
    async with serving(voice, "speech.max_requests=1") as server, server.client() as client:
        await client.send("speak", id="a", text=TEXT)
        await client.next("audio")
        await client.send("speak", id="b", text=TEXT)
        refusal = await client.next("error")
        assert (refusal["id"], refusal["code"]) == ("b", "server_busy") and refusal["retry_after_ms"]
        await client.send("cancel", id="a")
        assert (await client.next("done"))["status"] == "cancelled"
        await eventually(lambda: not voice.running)
        voice.script = quick().script
        await client.send("speak", id="b", text=TEXT)
        assert {message["id"] for message in await client.until("done")} == {"b"}


async def test_a_repeated_id_joins_the_running_request_which_outlives_the_first_connection():
    voice, order = quick(), {"id": "a", "text": TEXT[:28], "more": True}
    async with serving(voice, "speech.max_requests=1") as server, server.client() as second:
        async with server.client() as first:
            await first.send("speak", **order)
            heard = await first.until("chunk")
            await first.send("speak", **order)
            assert (await first.next("started"))["joined"]
            await second.send("speak", id="a", text="Something else.")
            assert (await second.next("error"))["code"] == "id_in_use"
            await second.send("speak", **order)
            started, *again = await second.until("chunk")
        assert (started["joined"], started["first_seq"], started["characters"]) == (True, 0, 28)
        assert again == heard[1:]
        await second.send("text", id="a", text=TEXT[28:])
        assert (await second.next("done"))["status"] == "completed"
    assert " ".join(voice.texts) == TEXT


async def test_a_client_that_does_not_read_holds_up_only_itself_and_leaving_stops_the_voice():
    voice = quick()
    async with serving(voice, "speech.max_requests=2") as server, server.client() as other:
        async with server.client() as deaf:
            await deaf.send("speak", id="a", text=CHAPTER)
            await eventually(lambda: voice.texts)
            assert await until_steady(lambda: len(voice.texts)) < 150
            await other.send("speak", text=TEXT)
            assert (await other.next("done"))["status"] == "completed"
        voice.script = stuck().script
        await other.send("speak", id="b", text=TEXT)
        await other.next("audio")
        await other.websocket.close()
        await eventually(lambda: not voice.running)


async def test_a_listener_left_far_behind_by_another_is_told_so(monkeypatch):
    monkeypatch.setattr(broadcast, "MESSAGES_KEPT", 20)
    voice, order = quick(), {"id": "a", "text": CHAPTER[:5000]}
    async with serving(voice) as server, server.client() as slow, server.client() as fast:
        await slow.send("speak", **order)
        await eventually(lambda: voice.texts)
        await fast.send("speak", **order)
        started, *messages, done = await fast.until("done")
        numbers = [message["seq"] for message in of_type("audio", messages)]
        assert numbers == list(range(started["first_seq"], numbers[-1] + 1))
        assert done["status"] == "completed"
        *_, error, done = await slow.until("done")
        assert (error["code"], done["status"]) == ("too_slow", "failed")


async def test_bad_messages_are_refused_by_name_and_the_connection_goes_on():
    refusals = [
        ({"text": ""}, "no_words", None),
        ({"text": "?! 😀"}, "no_words", None),
        ({"text": "a" * 100_001}, "text_too_long", None),
        ({"text": "Hi", "voice": "nobody"}, "invalid_value", "voice"),
        ({"text": "Hi", "speed": 2}, "invalid_value", "speed"),
        ({"text": "Hi", "preset": "huge"}, "invalid_value", "preset"),
        ({"text": "Hi", "chunk_words": 0}, "invalid_value", "chunk_words"),
        ({"input": "Hi"}, "invalid_value", "input"),
    ]
    async with serving(quick()) as server, server.client() as client:
        for fields, code, param in refusals:
            await client.send("speak", id="a", **fields)
            (error,) = await client.until("error")
            assert (error["id"], error["code"], error["param"]) == ("a", code, param)
        for message in ["hello", "[]", b"\xff", '{"type": "sing"}', '{"type": "cancel", "id": "x"}']:
            await client.websocket.send(message)
            assert len(await client.until("error")) == 1
        await client.send("speak", text=TEXT, chunk_words=3)
        assert (await client.next("done"))["chunks"] > 2


async def test_a_failing_voice_ends_the_request_with_its_reason():
    voice = ScriptedVoice(lambda text: [tone(0.1), EngineError("tts: it broke")])
    async with serving(voice) as server, server.client() as client:
        await client.send("speak", text=TEXT)
        *_, error, done = await client.until("done")
    assert (error["code"], error["message"], done["status"]) == ("engine_error", "tts: it broke", "failed")


async def test_a_server_that_is_starting_says_to_retry_and_closes_an_idle_connection(monkeypatch):
    monkeypatch.setattr(speak_route, "IDLE_S", 1)
    async with serving(None) as server, server.client() as client:
        await client.send("speak", text=TEXT)
        assert (await client.next("error"))["retry_after_ms"]
        await client.websocket.wait_closed()
        assert client.websocket.close_reason == "idle"
