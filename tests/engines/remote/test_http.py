"""What the three remote adapters have in common."""

import asyncio
import socket
from contextlib import aclosing, asynccontextmanager

import pytest
from yarl import URL

from antiphon.audio.pcm import silence
from antiphon.engines.remote.asr import RemoteAsr
from antiphon.engines.remote.http import proxy_for
from antiphon.engines.remote.llm import RemoteLlm
from antiphon.engines.remote.tts import RemoteTts
from antiphon.engines.runtime.job import Job, working_on
from antiphon.errors import EngineError
from antiphon.messages import Message
from antiphon.settings import AsrSettings, LlmSettings, TtsSettings
from tests.support.engine_server import HANG_UP, STALL, Answer, chat, engine_server, refusal, speech, tone

SAID = "My secret plans"
STAGES = {
    "asr": (RemoteAsr, AsrSettings, "transcription"),
    "llm": (RemoteLlm, LlmSettings, "chat"),
    "tts": (RemoteTts, TtsSettings, "speech"),
}
every_stage = pytest.mark.parametrize("stage", STAGES)


def connect(stage, base_url, **settings):
    adapter, section, _ = STAGES[stage]
    return aclosing(adapter(section(engine="openai", base_url=base_url, **settings)))


@asynccontextmanager
async def served(stage, script=None, **settings):
    async with engine_server() as server, connect(stage, server.base_url, **settings) as engine:
        if script:
            setattr(server, STAGES[stage][2], script)
        yield server, engine


def stream(engine):
    return engine.stream([Message("user", SAID)] if isinstance(engine, RemoteLlm) else SAID)


async def use(engine):
    if isinstance(engine, RemoteAsr):
        return await engine.transcribe(silence(1600))
    return [piece async for piece in stream(engine)]


async def complaint(engine):
    with pytest.raises(EngineError) as raised:
        await use(engine)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@every_stage
def test_construction_needs_no_loop_and_an_unused_adapter_closes(stage):
    assert asyncio.run(connect(stage, "http://127.0.0.1/v1").thing.aclose()) is None


@every_stage
async def test_requests_share_a_connection_and_carry_the_key_and_request_id(stage):
    async with served(stage, api_key="sk-abc\n") as (server, engine):
        with working_on(Job(request_id="call-7")):
            for _ in range(3):
                await use(engine)
    assert len({request.port for request in server.requests}) == 1
    assert server.requests[0].headers["Authorization"] == "Bearer sk-abc"
    assert server.requests[0].headers["X-Request-Id"] == "call-7"
    assert not server.aborted


@every_stage
async def test_a_stale_connection_is_retried_once_and_a_fresh_one_never(stage):
    route, drop = STAGES[stage][2], Answer([HANG_UP])
    async with served(stage) as (server, engine):
        good = getattr(server, route)
        setattr(server, route, [good, drop, good, drop])
        await use(engine)
        with working_on(Job()) as job:
            assert await use(engine)
        assert job.notes["retries"] == 1
        assert "hung up" in await complaint(engine)
        assert len(server.requests) == 5
        await complaint(engine)
        assert len(server.requests) == 6


@pytest.mark.parametrize(("stage", "script"), [("llm", chat("Hi", STALL)), ("tts", speech(tone(0.1), STALL))])
async def test_closing_a_stream_hangs_up(stage, script):
    async with served(stage, script) as (server, engine):
        async with aclosing(stream(engine)) as pieces:
            await anext(pieces)
        assert await asyncio.wait_for(server.requests[0].aborted.wait(), 5)


@pytest.mark.parametrize(("stage", "calls"), [("asr", 2), ("llm", 110), ("tts", 2)])
async def test_no_call_queues_behind_others_and_cancelling_hangs_up(stage, calls):
    arrivals = asyncio.Queue()
    async with served(stage, lambda request: arrivals.put_nowait(request) or Answer([STALL])) as (_, engine):
        tasks = [asyncio.create_task(use(engine)) for _ in range(calls)]
        async with asyncio.timeout(10):
            requests = [await arrivals.get() for _ in tasks]
            for task in tasks:
                task.cancel()
            assert all([await request.aborted.wait() for request in requests])


@every_stage
async def test_silence_times_out(stage):
    async with served(stage, Answer([STALL]), timeout_s=0.2) as (_, engine):
        assert f"raise {stage}.timeout_s" in await complaint(engine)


async def test_the_timeout_is_for_each_silence_and_not_the_whole_reply():
    async with served("llm", chat(*["on", 0.05] * 14), timeout_s=0.6) as (_, engine):
        assert len(await use(engine)) == 14


@every_stage
@pytest.mark.parametrize(
    ("status", "fix"), [(401, "api_key"), (404, "/v1 and"), (429, "limits"), (503, "log")]
)
async def test_a_refusal_names_the_address_and_the_fix_but_not_the_key(stage, status, fix):
    async with served(stage, refusal(status, "Bad\nkey sk-abc"), api_key="sk-abc") as (server, engine):
        message = await complaint(engine)
    assert server.base_url in message
    assert "(Bad key ***)" in message
    assert fix in message.rpartition(";")[2]


@pytest.mark.parametrize("stage", ["llm", "tts"])
@pytest.mark.parametrize("echo", [f"Cannot do {SAID}", "[{'msg': 'bad', 'input': 'secret'}]"])
async def test_an_error_does_not_repeat_the_conversation(stage, echo):
    async with served(stage, refusal(400, echo)) as (_, engine):
        assert "secret" not in await complaint(engine)


@every_stage
async def test_a_refused_connection_names_the_address_without_its_password(stage):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}/v1"
        async with connect(stage, f"http://me:hunter2@{address}?key=hunter2", timeout_s=3) as engine:
            message = await complaint(engine)
    assert f"http://{address}" in message
    assert f"{stage}.base_url" in message
    assert "hunter2" not in message


async def test_a_login_in_the_address_is_sent():
    async with engine_server() as server, connect("asr", server.base_url.replace("//", "//me:pw@")) as asr:
        await use(asr)
    assert server.requests[0].headers["Authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize(
    ("host", "is_proxied"),
    [
        ("llm.test", True),
        ("direct.test", False),
        ("localhost", False),
        ("127.0.0.2", False),
        ("[::1]", False),
    ],
)
def test_the_environments_proxy_is_never_for_loopback(monkeypatch, host, is_proxied):
    monkeypatch.setenv("http_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", "direct.test")
    assert proxy_for(URL(f"http://{host}:8000/v1")) == ("http://proxy.test:3128" if is_proxied else None)


async def test_requests_go_through_the_environments_proxy(monkeypatch):
    async with engine_server() as proxy, connect("llm", "http://llm.test/v1") as llm:
        monkeypatch.setenv("http_proxy", proxy.base_url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "direct.test")
        await use(llm)
    assert proxy.requests[0].headers["Host"] == "llm.test"
