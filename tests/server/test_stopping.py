"""Signals, the drain, and two gateways behind HAProxy."""

import asyncio
import json
import os
import signal
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import pytest

from antiphon.config import load_settings
from antiphon_app.server.admission import Admission
from antiphon_app.server.running import serve
from antiphon_app.startup import start_runtime
from tests.exports.test_prometheus import samples
from tests.server.clients import AUDIO, bearer, dialled, eventually, fetch, free_port, gateway, refusal_of
from tests.server.proxy import haproxy
from tests.support.engine_server import STALL, chat, engine_server, speech, tone
from tests.support.server import remote_settings, running_server

needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
KEY = bearer("open-sesame")


def outcomes(folder):
    lines = [line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()]
    return sorted(json.loads(line)["outcome"] for line in lines)


async def test_a_drain_refuses_new_calls_ends_quiet_ones_and_lets_a_reply_be_heard_to_its_end():
    async with running_server() as server, dialled(server.url) as quiet, dialled(server.url) as listening:
        server.engines.speech = speech(tone(1))
        await listening.type("What time is it?")
        await listening.until(AUDIO)
        server.admission.close_within(14)
        probes = [(await fetch(f"{server.http_url}/{probe}")).status for probe in ("healthz", "readyz")]
        assert probes == [200, 503]
        assert await refusal_of(server.url) == (503, "server_stopping")
        assert samples(await (await fetch(f"{server.http_url}/metrics")).text())["antiphon_draining",] == 1
        for client in (quiet, listening):
            assert (await client.until_closed(), client.errors) == (1012, ["server_stopping"])
    assert listening.statuses == ["completed"]
    assert len(listening.audio) == len(tone(1))


async def test_a_hung_engine_fails_the_health_check_and_takes_no_more_calls():
    async with running_server() as server:
        admission = server.admission
        hung = replace(admission.runtime.engines, trouble=lambda: "the voice has hung")
        admission.runtime = replace(admission.runtime, engines=hung)
        health, readiness = [await fetch(f"{server.http_url}/{probe}") for probe in ("healthz", "readyz")]
        assert (health.status, await health.text(), readiness.status) == (503, "the voice has hung", 503)
        assert await refusal_of(server.url) == (503, "server_unhealthy")


@needs_signals
@pytest.mark.parametrize("signals", [["SIGINT"], ["SIGTERM", "SIGTERM"]])
async def test_ctrl_c_or_a_second_signal_does_not_wait_for_the_drain(tmp_path, signals):
    async def is_draining():
        return (await fetch(f"http://{server.address}/readyz")).status == 503

    async with (
        engine_server() as engines,
        gateway(engines, tmp_path, "server.drain_s=3600") as server,
        dialled(server.url) as silent,
        dialled(server.url) as listening,
    ):
        engines.chat, engines.speech = chat("A long story. " * 50, STALL), speech(tone(1))
        await listening.type("Tell me a story.")
        await listening.until(AUDIO)
        for name in signals[:-1]:
            server.process.send_signal(getattr(signal, name))
            await eventually(is_draining)
        server.process.send_signal(getattr(signal, signals[-1]))
        assert [await client.until_closed() for client in (silent, listening)] == [1012, 1012]
        assert "Traceback" not in await server.log()
    assert outcomes(tmp_path) == ["hung_up"]


async def test_it_serves_off_the_main_thread_until_it_is_cancelled(tmp_path):
    port, closed = free_port(), threading.Event()

    @asynccontextmanager
    async def start(settings):
        async with start_runtime(settings) as assistant:
            try:
                yield assistant
            finally:
                closed.set()

    async def run():
        nonlocal serving
        serving = asyncio.create_task(serve(admission, start))
        await asyncio.wait([serving])

    async with engine_server() as engines:
        given = [*remote_settings(engines.base_url), f"server.port={port}", f"traces.dir={tmp_path}"]
        admission, serving = Admission(load_settings(overrides=given, environ={})), None
        thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
        thread.start()
        await eventually(lambda: admission.runtime)
        async with dialled(f"ws://127.0.0.1:{port}/v1/realtime") as client:
            assert await client.ask("Hello") == "completed"
            serving.get_loop().call_soon_threadsafe(serving.cancel)
            assert await client.until_closed() == 1012
        await eventually(lambda: not thread.is_alive())
    assert (serving.cancelled(), closed.is_set(), outcomes(tmp_path)) == (True, True, ["completed"])


@needs_signals
async def test_behind_haproxy_one_gateway_drains_and_no_call_is_refused_or_cut(tmp_path):
    async def calls_on(server):
        metrics = await (await fetch(f"http://{server.address}/metrics", KEY)).text()
        return samples(metrics)["antiphon_active_calls",]

    async with engine_server() as engines, AsyncExitStack() as stack:
        enter, given = stack.enter_async_context, ("server.api_key=open-sesame", "server.drain_s=3600")
        leaving, staying = await asyncio.gather(*(enter(gateway(engines, tmp_path, *given)) for _ in "12"))
        proxy = await enter(haproxy(leaving.address, staying.address))
        url = f"ws://{proxy.address}/v1/realtime?model=any&key=open-sesame"
        async with dialled(url, KEY) as first, dialled(url, KEY) as second:
            assert [await calls_on(leaving), await calls_on(staying)] == [1, 1]
            leaving.process.terminate()
            await eventually(lambda: refusal_of(leaving.url, KEY))
            # HAProxy has yet to notice, so it learns from the 503.
            later = [await enter(dialled(url, KEY)) for _ in range(3)]
            assert await calls_on(staying) == 4
            await eventually(lambda: "gateway-1 is DOWN" in proxy.log)
            statuses = await asyncio.gather(*(client.ask("Hello") for client in (first, second, *later)))
            assert statuses == ["completed"] * 5
        logs = [await leaving.log()]
        staying.process.send_signal(signal.SIGINT)
        logs += [await staying.log(), proxy.log, *(path.read_text() for path in tmp_path.glob("*.jsonl"))]
    assert outcomes(tmp_path) == ["completed"] * 5
    assert not any("sesame" in log for log in logs)
