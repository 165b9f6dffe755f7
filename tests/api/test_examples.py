"""Each example is run as its own first lines say."""

import asyncio
import runpy
import sys
from pathlib import Path

import pytest

from antiphon.audio.pcm import CALL_RATE, to_wav
from antiphon_app.simulate.asking import synthesise
from tests.support.engine_server import DONE, chat, delta, engine_server, events, transcription
from tests.support.real_models import steady_voice
from tests.support.server import remote_settings

EXAMPLES = Path(__file__).parents[2] / "examples"
LEAVE = "How do I apply for annual leave?"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    async def run(example, argument, settings=("turn.model=",)):
        for setting in settings:
            key, _, value = setting.partition("=")
            monkeypatch.setenv(f"ANTIPHON_{key.replace('.', '__').upper()}", value)
        monkeypatch.setattr(sys, "argv", [example, str(argument)])
        await asyncio.to_thread(runpy.run_path, str(EXAMPLES / example), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (LEAVE, "choose Time Off"),
        ("I forgot my password.", "choose Forgot Password"),
        ("Who won the football?", "can't find that in the handbook"),
    ],
)
async def test_the_help_desk_gives_the_model_the_right_passage(run, question, answer):
    async with engine_server() as server:
        server.chat = lambda request: chat(request.body["messages"][-1]["content"])
        assert answer in await run("help_desk.py", question, remote_settings(server.base_url))


@pytest.mark.models
async def test_the_help_desk_answers_with_the_default_models(run):
    answer = (await run("help_desk.py", LEAVE)).lower()
    assert "staff portal" in answer and "time off" in answer


async def test_the_restaurant_books_a_table(run):
    def model(request):
        last = request.body["messages"][-1]
        if last["role"] == "tool":
            return chat("Good news. ", last["content"])
        booking = {"name": "book_table", "arguments": '{"day": "Friday", "name": "Rao", "people": 2}'}
        return events(
            delta(tool_calls=[{"index": 0, "id": "c1", "function": booking}]), delta("tool_calls"), DONE
        )

    async with engine_server() as server:
        server.chat = model
        printed = await run("bookings.py", "Book a table.", remote_settings(server.base_url))
    assert "Good news. Booked for 2 on Friday, under Rao." in printed
    assert printed.count("-> Booked") == 1  # the request at start-up runs nothing


@pytest.mark.models
async def test_the_parrot_repeats_a_recording(run, tmp_path, scheduler):
    (tmp_path / "question.wav").write_bytes(
        to_wav(await synthesise(steady_voice(scheduler), "Hello."), CALL_RATE)
    )
    async with engine_server() as server:
        server.transcription = transcription("Hello.")
        printed = await run("parrot.py", "question.wav", remote_settings(server.base_url))
    assert "caller: Hello." in printed and "parrot: You said: Hello." in printed
    assert server.requests_to("chat") == []
