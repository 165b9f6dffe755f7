import asyncio
import base64
import io
import socket
import wave
from contextlib import asynccontextmanager

import numpy as np
import pytest

from antiphon.audio.pcm import from_pcm16, to_wav
from antiphon.errors import ConfigError, EngineError, RequestError
from tests.support.omni_server import PCM, RATE, omni_server
from tests.support.speaking import spoken, voice_of
from tests.support.voices import hum


@asynccontextmanager
async def omni(behaviour=None, **settings):
    async with (
        omni_server(**behaviour or {}) as server,
        voice_of(None, engine="vllm", base_url=server.base_url, **settings) as tts,
    ):
        yield server, tts


@pytest.mark.parametrize(
    ("only_events", "speed"), [(False, 1), (True, 1), (False, 1.5)], ids=["raw", "events", "whole"]
)
async def test_audio_arrives_whole_and_at_its_own_rate(only_events, speed):
    async with omni({"only_events": only_events}) as (server, tts):
        speech = await spoken(tts, "Hello", speed=speed)
    assert speech.rate == RATE and np.array_equal(speech.samples, from_pcm16(PCM))
    assert server.requests[0].get("stream", False) == (speed == 1)


@pytest.mark.parametrize("only_events", [False, True])
async def test_audio_is_passed_on_at_once_and_closing_aborts_the_request(only_events):
    async with omni({"only_events": only_events, "stalls": True}) as (server, tts):
        stream = tts.stream("Hello")
        assert len((await anext(stream)).samples)
        await stream.aclose()
        await asyncio.wait_for(server.aborted.wait(), 10)


@pytest.mark.parametrize(
    ("last_event", "complaint"),
    [
        ({"type": "speech.audio.error", "error": {"message": "died on My secret"}}, r"died on \*\*\*"),
        ({"type": "speech.audio.delta", "audio": "A"}, "events that cannot be read"),
        (None, "hung up"),
    ],
)
async def test_events_that_end_badly_are_an_error(last_event, complaint):
    async with omni({"only_events": True, "last_event": last_event}) as (_, tts):
        with pytest.raises(EngineError, match=complaint):
            await spoken(tts, "My secret")


async def test_the_servers_voices_are_the_ones_on_offer():
    async with omni(voice="Ryan") as (server, tts):
        for voice in ("vivian", "alloy"):
            await spoken(tts, "Hello", voice)
        with pytest.raises(RequestError, match="vivian"):
            tts.traits.voicing("bob")
    assert [request["voice"] for request in server.requests] == ["vivian", "Ryan"]
    with pytest.raises(ConfigError, match="no voice 'bob'; use one of ryan, vivian"):
        async with omni(voice="bob"):
            pass


@pytest.mark.parametrize("listing", [None, ["ryan"], {"voices": [{"id": "ryan"}]}])
async def test_a_server_that_lists_no_voices_still_speaks(listing):
    async with omni({"voices": listing}, voice="ryan") as (_, tts):
        assert len((await spoken(tts, "Hello")).samples) and not tts.traits.voices


async def test_a_server_that_is_down_fails_only_when_it_is_asked_to_speak():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        async with voice_of(None, engine="vllm", base_url=url) as tts:
            with pytest.raises(EngineError, match="cannot be reached"):
                await spoken(tts, "Hello")


async def test_a_reference_clip_goes_with_each_request_unless_it_chooses_a_voice(tmp_path):
    (tmp_path / "me.wav").write_bytes(to_wav(hum(2), 16_000))
    async with omni(reference_audio=tmp_path / "me.wav", reference_text="Hum.") as (server, tts):
        for voice in (None, "ryan"):
            await spoken(tts, "Hello", voice)
    cloned, listed = server.requests
    kind, _, data = cloned["ref_audio"].partition(",")
    with wave.open(io.BytesIO(base64.b64decode(data))) as clip:
        assert clip.getnframes() / clip.getframerate() == pytest.approx(2, abs=0.05)
    assert (kind, cloned["ref_text"], "voice" in cloned) == ("data:audio/wav;base64", "Hum.", False)
    assert not {"ref_audio", "ref_text"} & listed.keys()


@pytest.mark.parametrize(("seconds", "complaint"), [(0, "does not exist"), (31, "over 30 s")])
async def test_an_unusable_clip_is_refused_at_the_start(tmp_path, seconds, complaint):
    if seconds:
        (tmp_path / "me.wav").write_bytes(to_wav(hum(seconds), 16_000))
    with pytest.raises(ConfigError, match=f"tts.reference_audio: .*{complaint}"):
        async with omni(reference_audio=tmp_path / "me.wav"):
            pass
