"""A real socket through a proxy that adds 150 ms to every round trip."""

import asyncio
import json

import pytest
from websockets.asyncio.client import connect

from tests.support.server import running_server

ONE_WAY_S = 0.075


async def forward(reader, writer):
    loop = asyncio.get_running_loop()
    while data := await reader.read(65_536):
        loop.call_later(ONE_WAY_S, writer.write, data)
    loop.call_later(ONE_WAY_S, writer.close)


async def test_the_proxys_delay_is_charged_to_the_network_stage():
    async def relay(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server.port)
        await asyncio.gather(forward(from_client, to_server), forward(from_server, to_client))

    async with running_server() as server, await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        url = f"ws://127.0.0.1:{proxy.sockets[0].getsockname()[1]}/v1/realtime"
        async with connect(url, proxy=None) as call, asyncio.timeout(30):
            await call.send('{"type": "antiphon.hello"}')
            await call.send('{"type": "response.create"}')
            trace = json.loads(await anext(event async for event in call if "antiphon.trace" in event))[
                "trace"
            ]
    # Only a lower bound: a busy machine can add to the delay, but never take from it.
    assert trace["stages"]["network"] >= 2 * ONE_WAY_S * 1000 - 1
    assert trace["stages"]["network"] == pytest.approx(trace["metrics"]["round_trip_ms"], abs=0.25)
    assert trace["first_audio_source"] == "estimated"
