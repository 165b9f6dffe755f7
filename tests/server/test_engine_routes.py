import openai
import pytest

from antiphon.audio.pcm import to_wav
from tests.support.server import running_server
from tests.support.voices import hum

FILE = ("question.wav", to_wav(hum(1), 16_000))


async def test_the_sdk_lists_the_models_and_transcribes_a_file_only_with_the_key():
    async with (
        running_server("server.api_key=secret", "llm.model=chatty") as server,
        openai.AsyncOpenAI(base_url=f"{server.http_url}/v1", api_key="secret") as client,
    ):
        assert "chatty" in [model.id async for model in client.models.list()]
        transcribe = client.audio.transcriptions.create
        assert (await transcribe(file=FILE, model="whisper-1")).text == "What time is it?"
        assert (await transcribe(file=FILE, model="whisper-1", response_format="verbose_json")).duration == 1
        streamed = [event async for event in await transcribe(file=FILE, model="any", stream=True)]
        assert streamed[-1].text == "What time is it?"
        with pytest.raises(openai.BadRequestError, match="not audio"):
            await transcribe(file=("notes.wav", b"plain text"), model="whisper-1")
        with pytest.raises(openai.AuthenticationError):
            await client.with_options(api_key="wrong").audio.transcriptions.create(file=FILE, model="any")
