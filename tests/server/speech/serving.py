"""The speech routes on a loopback port, with a scripted voice behind them."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import uvicorn
from starlette.applications import Starlette
from websockets.asyncio.client import connect

from antiphon.config import load_settings
from antiphon_app.server.sockets.protocols import WebSocketProtocol
from antiphon_app.server.speech.routes import speech_routes


@dataclass
class Served:
    port: int

    @property
    def base_url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @asynccontextmanager
    async def client(self):
        async with connect(
            f"ws://127.0.0.1:{self.port}/v1/speak", proxy=None, close_timeout=0.1
        ) as websocket:
            yield Client(websocket)


class Client:
    def __init__(self, websocket):
        self.websocket = websocket

    async def send(self, kind, **fields):
        await self.websocket.send(json.dumps({"type": kind, **fields}))

    async def until(self, kind):
        """Every message up to and including the next of that type."""
        messages = []
        async with asyncio.timeout(30):
            while not messages or messages[-1]["type"] != kind:
                messages.append(json.loads(await self.websocket.recv()))
        return messages

    async def next(self, kind):
        return (await self.until(kind))[-1]


@asynccontextmanager
async def serving(voice, *overrides):
    """With no voice, it is still starting."""
    settings = load_settings(overrides=overrides, environ={})
    runtime = voice and SimpleNamespace(settings=settings, engines=SimpleNamespace(tts=voice))
    app = Starlette(routes=speech_routes(lambda: runtime))
    options = {"lifespan": "off", "log_config": None, "ws_per_message_deflate": False}
    server = uvicorn.Server(uvicorn.Config(app, ws=WebSocketProtocol, timeout_graceful_shutdown=1, **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield Served(listener.getsockname()[1])
        finally:
            server.should_exit = True
            await running


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def until_steady(measure):
    """The value of `measure`, once it has stopped changing."""
    last = None
    while last != (last := measure()):  # noqa: ASYNC110
        await asyncio.sleep(0.3)
    return last
