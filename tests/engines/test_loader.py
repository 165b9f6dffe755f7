"""Engines as `open_engines` assembles them, with real sockets and threads."""

import asyncio
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from antiphon.audio.pcm import silence
from antiphon.config import load_settings
from antiphon.engines import loader
from antiphon.engines.capabilities import embedded
from antiphon.engines.loader import OwnEngines, open_engines, open_voice
from antiphon.engines.runtime import scheduler as scheduling
from antiphon.engines.runtime.job import Job, working_on
from antiphon.engines.runtime.opening import Opened
from antiphon.errors import EngineError
from antiphon.messages import Message
from tests.support.engine_server import chat, engine_server, refusal, transcription
from tests.support.fakes import FakeLlm
from tests.support.server import remote_settings

HELLO = [Message("user", "Hello")]


@asynccontextmanager
async def two_servers(*overrides):
    async with engine_server() as first, engine_server() as second:
        spares = [f"fallback.{line}" for line in remote_settings(second.base_url)[:-1]]
        given = [*remote_settings(first.base_url), *spares, *overrides]
        yield first, second, load_settings(overrides=given, environ={})


async def written(llm):
    return "".join([piece async for piece in llm.stream(HELLO)])


async def test_a_server_that_is_down_at_start_up_is_a_warning_and_is_used_once_it_is_up(capsys):
    async with two_servers("faults.probe_after_s=0.02") as (first, second, settings):
        first.chat, second.chat = refusal(503, "loading"), chat("Spare.")
        async with open_engines(settings) as engines, asyncio.timeout(20):
            assert "loading" in capsys.readouterr().out
            assert await written(engines.llm) == "Spare."
            first.chat = chat("First.")
            while await written(engines.llm) != "First.":  # noqa: ASYNC110
                await asyncio.sleep(0.02)


async def test_start_up_stops_when_a_stage_has_no_engine_that_works():
    async with two_servers() as (first, second, settings):
        first.speech = second.speech = refusal(401, "who?")
        with pytest.raises(EngineError, match=r"set tts\.api_key.*set fallback\.tts\.api_key"):
            async with open_voice(settings):
                pass


async def test_the_apology_can_be_said_with_every_voice_down():
    async with (
        two_servers("faults.apology=Oops.") as (first, second, settings),
        open_engines(settings) as engines,
    ):
        first.speech = second.speech = refusal(500, "gone")
        with pytest.raises(EngineError):
            await anext(engines.tts.stream("Anything else."))
        asked = len(first.requests + second.requests)
        assert [speech async for speech in engines.tts.stream("Oops.")]
        assert len(first.requests + second.requests) == asked


async def test_a_fallback_listens_for_the_primarys_language():
    async with two_servers("asr.language=de") as (first, second, settings), open_engines(settings) as engines:
        first.transcription, second.transcription = refusal(500, "no"), transcription("Guten Tag")
        with working_on(Job()) as job:
            assert (await engines.asr.transcribe(silence(16_000))).text == "Guten Tag"
    assert second.requests[-1].body["language"] == "de"
    assert "answered 500" in job.notes["fallback"] and "retried" in job.notes


async def test_a_users_own_model_is_not_called_to_warm_it():
    async with two_servers() as (_, _, settings), open_engines(settings, OwnEngines(llm=(own := FakeLlm()))):
        assert own.prompts == []


class Native:
    """A model whose steps take every core, and hang while the gate is shut."""

    def __init__(self):
        self.gate = threading.Event()
        self.gate.set()

    async def open(self, _, resources):
        self.scheduler = resources.scheduler
        return Opened(self, "native", "cpu", embedded())

    async def stream(self, messages, tools=()):
        await self.scheduler.run(self.gate.wait, cores=self.scheduler.cores)
        yield "Done."


@asynccontextmanager
async def hung_model():
    native = Native()
    with pytest.MonkeyPatch.context() as patch:
        usual = loader.open_engine
        patch.setattr(
            loader,
            "open_engine",
            lambda section, given: (native.open if section.stage == "llm" else usual)(section, given),
        )
        patch.setattr(scheduling, "OVERDUE_S", 0)
        async with engine_server() as server:
            given = [
                *remote_settings(server.base_url),
                "faults.llm_deadline_s=0.1",
                "faults.hung_after_s=0.05",
            ]
            async with open_engines(load_settings(overrides=given, environ={})) as engines:
                assert engines.trouble() is None
                native.gate.clear()
                with pytest.raises(EngineError, match="gave nothing"):
                    await written(engines.llm)
                yield native, engines


async def test_a_hung_native_engine_is_trouble_and_does_not_stop_the_others():
    async with hung_model() as (native, engines), asyncio.timeout(20):
        assert "restart" in engines.trouble()
        assert await native.scheduler.run(lambda: "others go on") == "others go on"
        native.gate.set()
        while engines.trouble():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def leave_a_model_hanging():
    async with hung_model():
        print("hanging")


def test_the_process_exits_around_a_hung_native_engine():
    code = "import asyncio, tests.engines.test_loader as here; asyncio.run(here.leave_a_model_hanging())"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "hanging", "")
