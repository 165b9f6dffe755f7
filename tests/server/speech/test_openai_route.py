import base64
import json
import math

import aiohttp
import numpy as np
import openai
import pytest

from antiphon.audio.files import read_audio
from antiphon.audio.pcm import CALL_RATE, from_pcm16, level_db
from antiphon.errors import EngineError
from tests.server.speech.serving import eventually, serving, until_steady
from tests.speak.voices import ScriptedVoice, length_s, tone
from tests.support.engine_server import speech as engine_speech
from tests.support.engine_server import tone as engine_tone
from tests.support.server import running_server

ORDER = {"model": "tts-1", "voice": "alloy", "input": "Your parcel left the depot, and is due by noon."}
FORMATS = ["mp3", "opus", "aac", "flac", "wav", "pcm"]


def quick():
    return ScriptedVoice(lambda text: [tone(length_s(text))])


def sdk(base_url, api_key="any"):
    return openai.AsyncOpenAI(base_url=base_url, api_key=api_key, max_retries=0, timeout=30)


async def test_every_format_that_the_sdk_can_ask_for_decodes_to_the_speech(tmp_path):
    async with serving(quick()) as server, sdk(server.base_url) as client:
        assert (await client.audio.speech.create(**ORDER)).response.headers["content-type"] == "audio/mpeg"
        for name in FORMATS:
            data = (await client.audio.speech.create(**ORDER, response_format=name)).content
            (path := tmp_path / name).write_bytes(data)
            audio = from_pcm16(data) if name == "pcm" else read_audio(path, CALL_RATE)
            assert len(audio) / CALL_RATE == pytest.approx(3.04, abs=0.06), name
            assert level_db(audio) == pytest.approx(level_db(tone(1)), abs=1), name
            assert np.abs(np.fft.rfft(audio[4000:28_000])).argmax() == 440, name


async def test_every_format_starts_before_the_voice_is_done_and_hanging_up_stops_it():
    voice = ScriptedVoice(lambda text: [tone(0.25), math.inf])
    async with serving(voice) as server, sdk(server.base_url) as client:
        for name in FORMATS:
            async with client.audio.speech.with_streaming_response.create(
                **ORDER, response_format=name
            ) as response:
                assert await anext(response.iter_bytes(500))
            await eventually(lambda: not voice.running)


async def test_audio_can_come_as_events():
    async with serving(quick()) as server, sdk(server.base_url) as client:
        plain = await client.audio.speech.create(**ORDER, response_format="pcm")
        answer = await client.audio.speech.create(**ORDER, response_format="pcm", stream_format="sse")
    *deltas, done = (json.loads(frame.removeprefix("data: ")) for frame in answer.text.split("\n\n")[:-1])
    assert b"".join(base64.b64decode(delta["audio"]) for delta in deltas) == plain.content
    assert done["type"] == "speech.audio.done"


async def test_what_cannot_be_said_is_refused_with_its_reason():
    refusals = [
        ({"input": " "}, 400, "no words"),
        ({"input": "*sighs*"}, 400, "no words"),
        ({"input": "a" * 100_001}, 400, "100,000 characters"),
        ({"input": "a" * 2**21}, 413, "MiB"),
        ({"input": None}, 400, "input"),
        ({"voice": {"id": "nobody"}}, 400, "no such voice"),
        ({"response_format": "midi"}, 400, "'mp3'"),
        ({"speed": 9}, 400, "speed"),
        ({}, 502, "it broke"),
    ]
    voice = ScriptedVoice(lambda text: [EngineError("tts: it broke")])
    async with serving(voice, "speech.max_requests=1") as server, sdk(server.base_url) as client:
        for fields, status, reason in refusals:
            with pytest.raises(openai.APIStatusError) as refused:
                await client.audio.speech.create(**ORDER | fields)
            assert refused.value.status_code == status
            assert reason in refused.value.body["message"]


async def test_a_failure_in_mid_stream_is_not_mistaken_for_the_end():
    voice = ScriptedVoice(lambda text: [tone(1), EngineError("tts: it broke")])
    async with serving(voice) as server, aiohttp.ClientSession() as http:
        response = await http.post(f"{server.base_url}/audio/speech", json=ORDER)
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()


async def test_a_client_that_does_not_read_holds_the_voice_back_and_a_full_queue_says_to_retry():
    voice, chapter = quick(), ORDER | {"input": f"{ORDER['input']} " * 2000, "response_format": "pcm"}
    async with serving(voice, "speech.max_requests=1") as server, aiohttp.ClientSession() as http:
        url = f"{server.base_url}/audio/speech"
        async with http.post(url, json=chapter), http.post(url, json=ORDER) as refusal:
            assert refusal.status == 503 and refusal.headers["Retry-After"]
            assert await until_steady(lambda: len(voice.texts)) < 250


async def test_the_whole_server_speaks_for_the_holder_of_its_key_and_remembers_the_phrase():
    async with running_server("server.api_key=secret") as server:
        server.engines.speech = engine_speech(engine_tone(0.5))
        async with sdk(f"{server.http_url}/v1", "secret") as client:
            answers = [(await client.audio.speech.create(**ORDER)).content for _ in range(2)]
        async with sdk(f"{server.http_url}/v1") as stranger:
            with pytest.raises(openai.AuthenticationError):
                await stranger.audio.speech.create(**ORDER)
        assert answers[0] == answers[1]
        assert len(server.engines.requests_to("speech")) == 2  # one for each clause
