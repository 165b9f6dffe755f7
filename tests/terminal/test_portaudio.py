"""`antiphon talk` as a process, through real PortAudio and a PulseAudio server of the test's own."""

import asyncio
import importlib.util
import itertools
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from antiphon.audio.pcm import CALL_RATE, level_db, to_pcm16
from tests.support.engine_server import chat, engine_server, speech, tone, transcription
from tests.support.server import remote_settings, running_server
from tests.terminal.fakes import as_the_user, spoken, until
from tests.terminal.pulse import missing_programs, private_pulse

pytestmark = pytest.mark.audio

LIBRARIES = ["pyaudio", "sounddevice"]
QUESTION, INTERRUPTION = "When is the next train?", "Wait, I would rather go tomorrow."
LONG_REPLY = (
    "The train to Leeds leaves from platform nine at a quarter past four and calls at Doncaster and "
    "Wakefield on the way so you should be there well before the evening rush and have time for dinner."
)
SHORT_REPLY = "Tomorrow it leaves at eight."


@pytest.fixture(autouse=True)
def audio_stack():
    missing = missing_programs() + [name for name in LIBRARIES if not importlib.util.find_spec(name)]
    if sys.platform != "linux":
        pytest.skip("PortAudio reaches PulseAudio only on Linux")
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"not installed: {', '.join(missing)}")


@pytest.fixture(scope="module")
def voices():
    return {
        **{text: as_the_user(text) for text in (QUESTION, INTERRUPTION)},
        **{text: spoken(text) for text in (LONG_REPLY, SHORT_REPLY)},
    }


class Talk:
    def __init__(self, process):
        self.process, self.lines = process, []
        self.reading = asyncio.create_task(self._read())

    async def _read(self):
        async for line in self.process.stdout:
            self.lines.append(line.decode().rstrip())

    def starting(self, label):
        return [line.removeprefix(label) for line in self.lines if line.startswith(label)]

    async def ending(self):
        """The exit status and standard error, which stays open for as long as any child lives."""
        async with asyncio.timeout(20):
            errors = (await self.process.stderr.read()).decode()
            await self.reading
            return await self.process.wait(), errors


@asynccontextmanager
async def talking(pulse, *arguments, connects=True):
    command = sys.executable, "-m", "antiphon_app", "talk", *arguments
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    talk = Talk(await asyncio.create_subprocess_exec(*command, env=pulse.env, **pipes))
    try:
        if connects:
            await until(lambda: talk.lines or talk.reading.done(), 60)
            assert talk.lines, await talk.ending()
        yield talk
    finally:
        print(*talk.lines, sep="\n")
        with suppress(ProcessLookupError):
            talk.process.kill()
        await talk.process.wait()


def alone(engines, traces):
    return [f"--set={setting}" for setting in (*remote_settings(engines.base_url), f"traces.dir={traces}")]


def records(folder):
    return [json.loads(line) for file in folder.glob("*.jsonl") for line in file.read_text().splitlines()]


def sounding_s(pulse):
    played = pulse.played()
    return np.abs(played[: len(played) // 480 * 480]).reshape(-1, 480).any(axis=1).sum() / 50


def script(engines, voices):
    """The recogniser takes any loud sound for words, so echo that gets through makes a turn."""
    said = {"text": QUESTION}

    def recognise(request):
        audio = np.frombuffer(request.body["file"][44:], "<i2").astype(np.float32) / 32768
        frames = audio[: len(audio) // 160 * 160].reshape(-1, 160)
        return transcription(said["text"] if sum(level_db(frame) > -40 for frame in frames) > 30 else "")

    def write(request):
        return chat(SHORT_REPLY if INTERRUPTION in request.body["messages"][-1]["content"] else LONG_REPLY)

    def speak(request):
        part = request.body["input"].strip()
        whole = LONG_REPLY if part.rstrip(",.") in LONG_REPLY else SHORT_REPLY
        start, scale = whole.find(part.rstrip(",.")), len(voices[whole]) / len(whole)
        return speech(to_pcm16(voices[whole][round(start * scale) : round((start + len(part)) * scale)]))

    engines.transcription, engines.chat, engines.speech = recognise, write, speak
    return said


@pytest.mark.models
@pytest.mark.parametrize("leaks", [False, True], ids=["headphones", "loudspeaker"])
@pytest.mark.parametrize("library", LIBRARIES)
async def test_ask_hear_interrupt_and_hear_the_new_reply(voices, library, leaks):
    # The server's own guard is off, so that the client gets no help with the echo.
    async with private_pulse() as pulse, running_server("turn.echo_guard=false") as server:
        said = script(server.engines, voices)
        if leaks:
            await pulse.leak(gain_db=-12, delay_ms=80)
        async with talking(pulse, "--url", server.url, "--audio-library", library) as talk:
            await pulse.say(voices[QUESTION])
            said["text"] = "This is only an echo."
            await until(lambda: sounding_s(pulse) > 0)
            await until(lambda: sounding_s(pulse) > 3)
            said["text"] = INTERRUPTION
            await pulse.say(voices[INTERRUPTION])
            before_s = sounding_s(pulse)
            await until(lambda: SHORT_REPLY in talk.starting("Antiphon: "))
            await asyncio.sleep(0.8)  # time for its echo to make a turn
            talk.process.send_signal(signal.SIGINT)
            assert await talk.ending() == (0, "")
        cut, _ = talk.starting("Antiphon: ")
        assert talk.starting("You: ") == [QUESTION, INTERRUPTION]
        assert cut.startswith("The train to") and cut.endswith("[interrupted]") and "dinner" not in cut
        assert sounding_s(pulse) - before_s > 0.7 * len(voices[SHORT_REPLY]) / CALL_RATE
        assert "half duplex" not in " ".join(talk.lines)
        assert [record["outcome"] for record in records(server.traces)] == ["interrupted", "completed"]


@pytest.mark.models
async def test_an_echo_too_late_to_cancel_is_announced_and_makes_no_turn(voices):
    async with private_pulse() as pulse, running_server() as server:
        script(server.engines, voices)
        await pulse.leak(gain_db=-12, delay_ms=1000)
        async with talking(pulse, "--url", server.url) as talk:
            talk.process.stdin.write(b"Hello\n")
            await until(lambda: "half duplex" in " ".join(talk.lines))
            await asyncio.sleep(2.5)
        assert talk.starting("You: ") == ["Hello"]


async def test_with_a_url_no_model_library_is_imported():
    async with (
        private_pulse() as pulse,
        running_server() as server,
        talking(pulse, "--url", server.url) as talk,
    ):
        loaded = await asyncio.to_thread(Path(f"/proc/{talk.process.pid}/maps").read_text)
    assert "libportaudio" in loaded
    assert not [name for name in ("onnx", "ctranslate2", "piper", "tokenizers", "torch") if name in loaded]


def server_of(talk):
    return int(Path(f"/proc/{talk.process.pid}/task/{talk.process.pid}/children").read_text())


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    return False


ENDINGS = {
    "ctrl-c": (lambda talk, _: talk.process.send_signal(signal.SIGINT), 0, None),
    "killed": (lambda talk, _: talk.process.kill(), -9, None),
    "server dies": (lambda talk, _: os.kill(server_of(talk), 9), 1, "the server stopped in mid-call"),
    "driver hangs": (lambda _, pulse: pulse.daemon.send_signal(signal.SIGSTOP), 1, "has stopped; plug it in"),
    "devices go": (lambda _, pulse: pulse.daemon.kill(), 1, "has stopped; plug it in again"),
}


@pytest.mark.parametrize(
    ("ending", "library"), list(zip(ENDINGS, itertools.cycle(reversed(LIBRARIES)), strict=False))
)
async def test_alone_it_runs_its_own_server_and_ends_cleanly_in_mid_reply(tmp_path, ending, library):
    end, expected_status, message = ENDINGS[ending]
    async with private_pulse() as pulse, engine_server() as engines:
        engines.chat, engines.speech = chat(LONG_REPLY), speech(tone(3))
        async with talking(pulse, "--audio-library", library, *alone(engines, tmp_path)) as talk:
            child = server_of(talk)
            talk.process.stdin.write(b"Hello\n")
            await until(lambda: sounding_s(pulse) > 0.2)
            end(talk, pulse)
            status, errors = await talk.ending()
            await until(lambda: not is_running(child))
    _, *complaints = errors.splitlines()
    assert status == expected_status
    assert [message in line for line in complaints] == ([True] if message else [])
    if ending != "server dies":
        assert [record["outcome"] for record in records(tmp_path)] == ["hung_up"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--input=nothing", "antiphon: --input 'nothing'"),
        ("--input=default", "antiphon: asr.model: '/absent'"),
    ],
)
async def test_a_device_error_comes_before_a_start_up_error_and_each_is_one_line(argument, message):
    async with (
        private_pulse() as pulse,
        talking(pulse, argument, "--set=asr.model=/absent", connects=False) as talk,
    ):
        status, errors = await talk.ending()
    assert status == 1
    assert errors.removeprefix("Loading the models...\n").startswith(message)
    assert errors.removeprefix("Loading the models...\n").count("\n") == 1


async def test_the_live_view_gives_the_terminal_back_when_the_server_dies():
    import termios

    ours, theirs = os.openpty()
    before, drawn = termios.tcgetattr(theirs), bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: drawn.extend(os.read(ours, 2**16)))
    async with private_pulse() as pulse:
        async with running_server() as server:
            command = sys.executable, "-m", "antiphon_app", "talk", "--url", server.url
            terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
            process = await asyncio.create_subprocess_exec(*command, env=pulse.env, **terminal)
            await until(lambda: b"Listening" in drawn, 60)
            os.write(ours, b"m")
            await until(lambda: b"Muted" in drawn)
        assert await asyncio.wait_for(process.wait(), 20) == 1
    await until(lambda: drawn.endswith(b"again\r\n"))
    assert b"antiphon: the server was lost" in drawn.rpartition(b"\x1b[?1049l")[2]
    assert termios.tcgetattr(theirs) == before
    asyncio.get_running_loop().remove_reader(ours)
    os.close(ours)
    os.close(theirs)
