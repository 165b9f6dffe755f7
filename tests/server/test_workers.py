"""Several workers behave as one server."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
from websockets.asyncio.client import connect

from antiphon.config import load_settings
from antiphon_app.server.workers import supervisor
from tests.exports.test_prometheus import samples
from tests.server.clients import bearer, dialled, eventually, fetch, gateway, refusal_of
from tests.support.engine_server import STALL, engine_server, speech, tone
from tests.support.server import remote_settings

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="workers need Unix sockets")


def workers_of(server):
    found = subprocess.run(["ps", "-A", "-o", "ppid=,pid="], capture_output=True, text=True, check=True)
    pairs = [tuple(map(int, line.split())) for line in found.stdout.splitlines()]
    return [pid for parent, pid in pairs if parent == server.process.pid]


async def metric(server, *key):
    return samples(await (await fetch(f"http://{server.address}/metrics")).text())[key]


async def test_they_share_limits_secrets_metrics_and_traces_and_outlive_each_other(tmp_path):
    settings = ("server.workers=2", "server.max_calls=4", "server.drain_s=60")
    async with (
        engine_server() as engines,
        gateway(engines, tmp_path, *settings) as server,
        AsyncExitStack() as calls,
    ):
        url, session = f"http://{server.address}/v1/realtime/client_secrets", {"instructions": "Be kind."}
        secret = (await (await fetch(url, method="POST", json={"session": session})).json())["value"]
        clients = []
        for _ in range(4):
            await asyncio.sleep(2 * supervisor.COUNTED_AFTER_S)
            clients.append(await calls.enter_async_context(dialled(server.url, bearer(secret))))
        assert [client.events[0]["session"]["instructions"] for client in clients] == [None] * 4
        assert await refusal_of(server.url) == (503, "server_busy")
        assert await asyncio.gather(*(client.ask("Hello") for client in clients)) == ["completed"] * 4

        async def has(name, value, *labels):
            return await metric(server, name, *labels) == value

        await eventually(lambda: has("antiphon_turns_total", 4, "completed"))
        assert await has("antiphon_active_calls", 4) and await has("antiphon_max_calls", 4)
        feed = await fetch(f"http://{server.address}/traces/turns", method="POST", json={})
        assert len((await feed.json())["records"]) == 4

        os.kill(victim := workers_of(server)[0], signal.SIGKILL)
        await eventually(lambda: len(set(workers_of(server)) - {victim}) == 2)
        await eventually(lambda: has("antiphon_workers", 2))
        spared = [client for client in clients if client.connection.close_code is None]
        assert len(spared) == 2 and await has("antiphon_turns_total", 4, "completed")
        assert await refusal_of(server.url) is None

        server.process.terminate()
        await eventually(lambda: has("antiphon_draining", 1))
        assert [await client.ask("Still there?") for client in spared] == ["completed"] * 2
        await calls.aclose()
        assert "is being replaced" in await server.log()


async def test_while_it_drains_no_caller_is_handed_to_a_worker_that_is_exiting(tmp_path):
    async with (
        engine_server() as engines,
        gateway(engines, tmp_path, "server.workers=2", "server.drain_s=600") as server,
        dialled(server.url) as client,
    ):
        assert await client.ask("Hello") == "completed"
        server.process.terminate()
        while len(workers_of(server)) == 2:
            assert await refusal_of(server.url) == (503, "server_stopping")


async def test_speech_can_be_rejoined_through_any_worker_and_none_outlives_the_supervisor(tmp_path):
    async with (
        engine_server() as engines,
        gateway(engines, tmp_path, "server.workers=2") as server,
        AsyncExitStack() as sockets,
    ):
        spoken = await fetch(f"http://{server.address}/v1/audio/speech", method="POST", json={"input": "Hi"})
        assert spoken.content_type == "audio/mpeg"
        engines.speech, joined = speech(tone(0.2), STALL), []
        for socket in await asyncio.gather(
            *(connect(f"ws://{server.address}/v1/speak", proxy=None) for _ in range(4))
        ):
            await sockets.enter_async_context(socket)
            await socket.send(json.dumps({"type": "speak", "id": "same", "text": "Hello there."}))
            joined.append(json.loads(await socket.recv())["joined"])
        assert joined == [False, True, True, True]
        server.process.kill()
        await asyncio.wait_for(server.process.stderr.read(), 60)  # which the workers hold open


def test_a_failure_at_start_up_is_reported_once(tmp_path):
    given = [f"traces.dir={tmp_path}", f"server.tls_cert={tmp_path}/none"]
    command = [sys.executable, "-m", "antiphon_app", "serve", "--port=0", "--workers=2"]
    done = subprocess.run(
        [*command, *(f"--set={one}" for one in given)], capture_output=True, text=True, timeout=120
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "none" in line


@pytest.mark.parametrize(
    ("more", "count"),
    [([], 6), (["tts.engine=embedded"], 1), (["tools.mcp.shop.command=shop"], 1), (["server.workers=3"], 3)],
)
def test_by_default_there_is_one_for_each_core_if_they_are_light(more, count, monkeypatch):
    monkeypatch.setattr(supervisor, "cpu_quota", lambda: 6)
    settings = load_settings(overrides=[*remote_settings("http://127.0.0.1/v1"), *more], environ={})
    assert supervisor.worker_count(settings) == count
