import io
import random
import struct
from contextlib import aclosing

import av
import numpy as np
import pytest

from antiphon.audio.pcm import from_pcm16, to_wav
from antiphon.engines.remote.asr import RemoteAsr
from antiphon.engines.remote.pcm_stream import PcmStream
from antiphon.engines.remote.tts import RemoteTts
from antiphon.engines.runtime.job import Job, working_on
from antiphon.errors import EngineError
from antiphon.settings import AsrSettings, TtsSettings
from tests.support.engine_server import Answer, engine_server, speech, tone, transcription

PCM = tone(0.2)
SAMPLES = from_pcm16(PCM)
STEREO = np.repeat(np.frombuffer(PCM, "<i2"), 2).tobytes()


def encoded(container, codec, **options):
    buffer = io.BytesIO()
    with av.open(buffer, "w", container, options=options) as file:
        track = file.add_stream(codec, 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(SAMPLES[None], "flt", "mono")
        frame.sample_rate = 48_000
        file.mux([*track.encode(frame), *track.encode(None)])
    return buffer.getvalue()


async def transcribe(answer, **settings):
    async with engine_server() as server:
        server.transcription = answer
        async with aclosing(
            RemoteAsr(AsrSettings(engine="openai", base_url=server.base_url, **settings))
        ) as asr:
            return (await asr.transcribe(SAMPLES, prefix="Call")).text, server.requests[0].body


async def speak(answer, text="Hello", **settings):
    async with engine_server() as server:
        server.speech = answer
        async with aclosing(
            RemoteTts(TtsSettings(engine="openai", base_url=server.base_url, **settings))
        ) as tts:
            return [piece async for piece in tts.stream(text)], [request.body for request in server.requests]


async def test_a_wav_is_uploaded_with_language_and_hotwords_but_no_prefix():
    text, sent = await transcribe(transcription(" Call Siobhán.\n"), hotwords=("Siobhán", "Leeds"))
    assert text == "Call Siobhán."
    assert sent.pop("file") == to_wav(SAMPLES, 16_000)
    assert sent == {
        "model": "whisper-1",
        "response_format": "json",
        "language": "en",
        "prompt": "Siobhán, Leeds",
    }


async def test_an_automatic_language_is_left_to_the_server():
    text, sent = await transcribe(transcription(""), language="auto")
    assert (text, set(sent)) == ("", {"model", "response_format", "file"})


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"<html>", "asr.base_url"),
        (b'{"text": null}', "asr.base_url"),
        (b'{"error": "no model"}', "no model"),
    ],
)
async def test_an_answer_without_a_transcript_is_an_error(body, complaint):
    with pytest.raises(EngineError, match=complaint):
        await transcribe(Answer([body]))


async def test_speech_is_asked_for_as_pcm_and_passed_on_whole():
    pieces, sent = await speak(speech(PCM[:101], 0.01, PCM[101:]))
    assert sent == [{"model": "tts-1", "voice": "alloy", "response_format": "pcm", "input": "Hello"}]
    assert np.array_equal(np.concatenate([piece.samples for piece in pieces]), SAMPLES)
    assert {piece.rate for piece in pieces} == {24_000}


@pytest.mark.parametrize(
    ("configured", "asked", "sent"),
    [(None, "nova", "nova"), ("onyx", "marin", "onyx"), ("af_heart", "nova", "af_heart")],
)
async def test_a_requests_voice_goes_to_a_server_that_will_know_it(configured, asked, sent):
    async with engine_server() as server:
        settings = TtsSettings(engine="openai", base_url=server.base_url, voice=configured, speed=3)
        async with aclosing(RemoteTts(settings)) as tts:
            for speed in (0.5, 1.5):
                with working_on(Job(voicing=tts.traits.voicing(asked, speed))):
                    assert [piece async for piece in tts.stream("Hello")]
    assert [(r.body["voice"], r.body["speed"]) for r in server.requests] == [(sent, 1.5), (sent, 4)]


async def test_wordless_text_is_not_sent():
    assert await speak(speech(PCM), "… 😀") == ([], [])


@pytest.mark.parametrize(
    ("headers", "body", "rate"),
    [
        ({}, PCM, 24_000),
        ({"x-audio-sample-rate": "44100", "x-audio-channels": "2"}, STEREO, 44_100),
        ({"Content-Type": "audio/pcm; rate=16000; channels=2"}, STEREO, 16_000),
        ({"Content-Type": "audio/wav"}, to_wav(SAMPLES, 22_050) + b"LIST\4\0\0\0INFO", 22_050),
        ({}, to_wav(SAMPLES, 8000)[:40] + struct.pack("<I", 0) + PCM, 8000),
        ({}, to_wav(SAMPLES, 8000)[:40] + struct.pack("<I", 0xFFFFFFFF) + PCM, 8000),
        ({}, encoded("wav", "pcm_f32le"), 48_000),
    ],
    ids=["raw", "headers", "content type", "wav", "wav of no length", "endless wav", "float wav"],
)
def test_audio_is_the_same_however_its_bytes_are_split(headers, body, rate):
    for seed in range(20):
        generator, stream, at, pieces = random.Random(seed), PcmStream(headers), 0, []
        while at < len(body):
            size = generator.randint(1, 9 if at < 150 else 999)
            pieces.append(stream.push(body[at : at + size]))
            at += size
        assert np.array_equal(np.concatenate(pieces), SAMPLES)
        assert stream.rate == rate


@pytest.mark.parametrize("opening", [b"\xff\xff", b"\xff\xfb\x90\x10", b"{\x00", b"<\x00", b" \x00"])
def test_pcm_is_not_mistaken_for_another_format(opening):
    assert len(PcmStream({}).push(opening + PCM)) > len(SAMPLES)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (Answer([b'{"detail": "no such voice"}']), "JSON instead of audio.*no such voice"),
        (speech(b'{"id": 1, "audio": "AAAA"}'), "JSON"),
        (speech(encoded("mp3", "mp3")), "MP3"),
        (speech(encoded("mp3", "mp3", id3v2_version="0", write_xing="0") * 3), "MP3"),
        (speech(PCM, content_type="audio/mpeg"), "audio/mpeg"),
        (speech(encoded("flac", "flac")), "FLAC"),
        (speech(encoded("wav", "pcm_s24le")), "24-bit"),
        (speech(b""), "no audio"),
    ],
)
async def test_anything_but_pcm_is_an_error_and_never_noise(answer, complaint):
    with pytest.raises(EngineError, match=complaint):
        await speak(answer)
