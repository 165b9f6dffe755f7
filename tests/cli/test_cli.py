"""The commands, as a user meets them."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import wave

import aiohttp
import numpy as np
import pytest
from websockets.asyncio.client import connect

from antiphon.audio.pcm import CALL_RATE, silence, to_wav
from antiphon.audio.resample import resample
from antiphon_app.cli.main import main
from antiphon_app.simulate.asking import synthesise
from tests.server.clients import free_port
from tests.support.engine_server import chat, engine_server, speech, tone
from tests.support.real_models import InlineScheduler, steady_voice
from tests.support.recordings import recordings, speech_folder
from tests.support.server import remote_settings

ANTIPHON = [sys.executable, "-m", "antiphon_app"]


def setting(*overrides):
    return [word for override in overrides for word in ("--set", override)]


def one_line_error(capsys, *arguments):
    assert main(list(arguments)) == 1
    output = capsys.readouterr()
    (line,) = output.err.splitlines()
    assert not output.out
    return line


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b"not audio at all",
        to_wav(silence(16_000), 16_000),
        to_wav(silence(16_000) + 0.1, 16_000)[:999],
    ],
    ids=["missing", "empty", "text", "silent", "cut off"],
)
def test_an_unusable_recording_gets_one_line_that_names_it(content, tmp_path, capsys):
    if content is not None:
        (tmp_path / "question.wav").write_bytes(content)
    assert "question.wav" in one_line_error(capsys, "ask", str(tmp_path / "question.wav"))


def test_a_misspelt_setting_gets_one_line_with_the_right_key(capsys):
    assert "'asr.language'" in one_line_error(capsys, "serve", *setting("asr.langauge=en"))


@pytest.mark.parametrize("command", [["ask"], ["serve", "--port", "0"]])
def test_an_unreachable_server_gets_one_line_with_its_address(command):
    address = f"127.0.0.1:{free_port()}"
    overrides = setting("llm.engine=vllm", f"llm.base_url=http://{address}/v1")
    done = subprocess.run([*ANTIPHON, *command, *overrides], capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and address in line


def test_a_missing_model_gets_one_line_with_its_key(tmp_path, capsys):
    line = one_line_error(capsys, "models", "pull", *setting(f"asr.model={tmp_path / 'gone'}"))
    assert "asr.model" in line and "gone" in line


def test_a_port_in_use_gets_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert port in one_line_error(capsys, "serve", "--port", port)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
async def test_the_server_stops_mid_reply_with_its_trace_written_and_no_secret_in_its_log(tmp_path):
    port = free_port()
    async with engine_server() as engines, asyncio.timeout(60):
        engines.chat, engines.speech = chat("A private answer."), speech(tone(30))
        overrides = [*remote_settings(engines.base_url), "llm.api_key=sk-private", f"traces.dir={tmp_path}"]
        arguments = ["serve", "--port", str(port), *setting(*overrides, "log.format=json")]
        server = await asyncio.create_subprocess_exec(*ANTIPHON, *arguments, stderr=subprocess.PIPE)
        try:
            assert json.loads(await server.stderr.readline())["event"] == "ready"
            async with aiohttp.ClientSession() as http:
                assert (await http.get(f"http://127.0.0.1:{port}/readyz")).status == 200
            async with connect(f"ws://127.0.0.1:{port}/v1/realtime", proxy=None, max_queue=None) as call:
                item = {"role": "user", "content": [{"type": "input_text", "text": "A private question"}]}
                await call.send(json.dumps({"type": "conversation.item.create", "item": item}))
                await call.send('{"type": "response.create"}')
                await anext(message async for message in call if "output_audio.delta" in message)
                server.send_signal(signal.SIGTERM)
                log = (await server.communicate())[1].decode()
        finally:
            if server.returncode is None:
                server.kill()
    trace = json.loads(next(tmp_path.glob("*.jsonl")).read_text())
    (turn,) = (entry for entry in map(json.loads, log.splitlines()) if entry["event"] == "turn")
    assert (server.returncode, trace["outcome"]) == (0, "hung_up")
    assert (turn["call"], turn["turn"]) == (trace["call_id"], 1)
    assert "private" not in log
    assert engines.requests_to("chat")[-1].headers["X-Request-Id"] == f"{trace['call_id']}-1"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
async def test_a_server_whose_log_has_lost_its_reader_still_takes_calls_and_stops(tmp_path):
    port = free_port()
    async with engine_server() as engines, asyncio.timeout(60):
        overrides = setting(*remote_settings(engines.base_url), f"traces.dir={tmp_path}")
        server = subprocess.Popen([*ANTIPHON, "serve", f"--port={port}", *overrides], stderr=subprocess.PIPE)  # noqa: ASYNC220
        try:
            assert b"ready" in await asyncio.to_thread(server.stderr.readline)
            server.stderr.close()
            async with connect(f"ws://127.0.0.1:{port}/v1/realtime", proxy=None) as call:
                assert json.loads(await call.recv())["type"] == "session.created"
            server.terminate()
            await asyncio.to_thread(server.wait)
        finally:
            server.kill()
    assert server.returncode != -signal.SIGKILL


def ask(tmp_path, *arguments, **environment):
    command = [*ANTIPHON, "ask", *arguments, "--json", *setting(f"traces.dir={tmp_path}")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.models
def test_after_a_pull_the_sample_question_is_answered_aloud_offline(tmp_path, capsys):
    assert main(["models", "pull"]) == 0
    assert "granite-4.0-350m" in capsys.readouterr().out
    nowhere = str(tmp_path / "no hub cache")
    answer = ask(tmp_path, "--out", str(tmp_path / "answer.wav"), HF_HUB_OFFLINE="1", HF_HOME=nowhere)
    assert "largest" in answer["transcript"] and answer["reply"]  # the voice and the LLM both sample
    assert sum(answer["trace"]["stages"].values()) == pytest.approx(answer["trace"]["first_audio_ms"])
    with wave.open(str(tmp_path / "answer.wav")) as file:
        assert file.getnframes() > file.getframerate() / 2


@pytest.mark.models
async def test_a_quiet_telephone_recording_with_a_long_pause_is_one_turn(tmp_path):
    async with engine_server() as server:
        remote = remote_settings(server.base_url)
        voice = steady_voice(InlineScheduler(0))
        parts = [await synthesise(voice, text) for text in ("I lost my keys.", "Where is the station?")]
        audio = resample(np.concatenate([parts[0], silence(3 * CALL_RATE), parts[1]]), CALL_RATE, 8000)
        (tmp_path / "phone.wav").write_bytes(to_wav(audio / 50, 8000))
        arguments = (str(tmp_path / "phone.wav"), *setting(*remote, "asr.engine=embedded"))
        answer = await asyncio.to_thread(ask, tmp_path, *arguments)
    assert "lost my" in answer["transcript"] and "station" in answer["transcript"]
    assert (answer["trace"]["turn"], answer["reply"]) == (1, "It is noon.")


@pytest.mark.models
def test_a_human_question_is_answered(tmp_path):
    row = next(row for row, _ in recordings("requests") if "New York" in row["text"])
    answer = ask(tmp_path, str(speech_folder() / "requests" / row["file"]))
    assert "weather" in answer["transcript"] and answer["trace"]["outcome"] == "completed"
