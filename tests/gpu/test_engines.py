import asyncio
import json
import os
import subprocess
import sys

import pytest

from antiphon.audio.pcm import to_wav
from tests.support.engine_server import chat, engine_server
from tests.support.kokoro_voices import kokoro_voice
from tests.support.speaking import spoken, transcriber, voice_of

pytestmark = [pytest.mark.gpu, pytest.mark.models]

QUESTION, HEARD = "What is the capital of France?", "what is the capital of france"


def kokoro(scheduler, device):
    return voice_of(scheduler, engine="kokoro", voice=kokoro_voice("af_heart"), device=device)


async def test_kokoro_says_on_the_gpu_what_it_says_on_the_cpu(scheduler):
    async with kokoro(scheduler, "cuda") as on_gpu, kokoro(scheduler, "cpu") as on_cpu:
        speech, expected = await spoken(on_gpu, QUESTION), await spoken(on_cpu, QUESTION)
    assert await (await transcriber(scheduler))(speech) == HEARD
    assert [w.seconds for w in speech.words] == pytest.approx([w.seconds for w in expected.words], abs=0.06)


async def test_piper_streams_on_the_gpu_and_is_understood(scheduler):
    async with voice_of(scheduler, device="cuda") as tts:
        assert len([speech async for speech in tts.stream(QUESTION)]) > 1
        speech = await spoken(tts, QUESTION)
    assert await (await transcriber(scheduler))(speech) == HEARD


async def test_eight_calls_speak_and_are_heard_on_the_gpu_at_once(scheduler):
    names = ["paris", "london", "berlin", "madrid", "boston", "tokyo", "chicago", "moscow"]
    hear = await transcriber(scheduler, device="cuda")
    async with kokoro(scheduler, "cuda") as tts:
        speeches = await asyncio.gather(*(spoken(tts, f"We fly to {name.title()}.") for name in names))
    assert [text.split()[-1] for text in await asyncio.gather(*map(hear, speeches))] == names


async def test_the_profile_answers_on_the_gpu_with_no_library_path(scheduler, tmp_path):
    async with kokoro(scheduler, "cpu") as tts:
        question = await spoken(tts, QUESTION)
    (tmp_path / "question.wav").write_bytes(to_wav(question.samples, question.rate))
    async with engine_server() as server:
        server.chat = chat("It is Paris.")
        settings = [f"llm.base_url={server.base_url}", f"tts.voice={kokoro_voice('af_heart')}"]
        command = [sys.executable, "-m", "antiphon_app", "ask", "question.wav", "--json", "--config=gpu"]
        result = await asyncio.to_thread(
            subprocess.run,
            [*command, *(f"--set={setting}" for setting in settings)],
            cwd=tmp_path,
            env={name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"},
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stderr
    turn = json.loads(result.stdout)
    assert "France" in turn["transcript"] and turn["reply"] == "It is Paris."
    assert [turn["trace"]["setup"][stage]["device"] for stage in ("asr", "tts")] == ["cuda", "cuda"]
