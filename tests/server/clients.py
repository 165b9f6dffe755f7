"""A client of the Realtime route, and a gateway in a process of its own."""

import asyncio
import base64
import json
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp
import numpy as np
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from antiphon.audio.pcm import CALL_RATE, silence, to_pcm16
from antiphon.settings import ServerSettings
from antiphon_app.server.sockets.listening import spare_port
from tests.support.server import remote_settings
from tests.support.voices import hum

PATIENCE_S = 60
AUDIO = "response.output_audio.delta"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def utterance(seconds=1.0):
    return np.concatenate([hum(seconds, rate=CALL_RATE), silence(3 * CALL_RATE)])


class Client:
    def __init__(self, connection):
        self.connection = connection
        self.events = []

    def seen(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def audio(self):
        return b"".join(base64.b64decode(event["delta"]) for event in self.seen(AUDIO))

    @property
    def errors(self):
        return [event["error"]["code"] for event in self.seen("error")]

    @property
    def statuses(self):
        return [event["response"]["status"] for event in self.seen("response.done")]

    async def send(self, kind, **fields):
        await self.connection.send(json.dumps({"type": kind, **fields}))

    async def append(self, samples):
        await self.send("input_audio_buffer.append", audio=base64.b64encode(to_pcm16(samples)).decode())

    async def type(self, text):
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        await self.send("conversation.item.create", item=item)
        await self.send("response.create")

    async def until(self, kind):
        async with asyncio.timeout(PATIENCE_S):
            while True:
                self.events.append(event := json.loads(await self.connection.recv()))
                if event["type"] == kind:
                    return event

    async def ask(self, text):
        await self.type(text)
        return (await self.until("response.done"))["response"]["status"]

    async def until_closed(self):
        """Returns the close code."""
        with suppress(ConnectionClosed):
            await self.until(None)
        return self.connection.close_code


@asynccontextmanager
async def dialled(url, headers=None, **options):
    options = {"proxy": None, "max_size": None, "max_queue": None, "close_timeout": 1} | options
    async with connect(url, additional_headers=headers, **options) as connection:
        client = Client(connection)
        await client.until("session.created")
        yield client


async def refusal_of(url, headers=None, **options):
    """The status and code that a call is refused with, or None."""
    try:
        async with dialled(url, headers, **options):
            return None
    except InvalidStatus as refused:
        response = refused.response
        assert ("Retry-After" in response.headers) == (response.status_code == 503)
        return response.status_code, json.loads(response.body)["error"]["code"]


async def fetch(url, headers=None, method="GET", **options):
    async with aiohttp.request(method, url, headers=headers, **options) as response:
        await response.read()
        return response


async def eventually(condition):
    """`condition` may be a coroutine function."""
    async with asyncio.timeout(PATIENCE_S):
        while not (await met if asyncio.iscoroutine(met := condition()) else met):  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def free_port():
    return spare_port(ServerSettings())


@dataclass
class Gateway:
    process: asyncio.subprocess.Process
    address: str

    @property
    def url(self):
        return f"ws://{self.address}/v1/realtime"

    async def log(self):
        """Once it has ended cleanly."""
        text = (await asyncio.wait_for(self.process.communicate(), PATIENCE_S))[1].decode()
        assert self.process.returncode == 0, text
        return text


@asynccontextmanager
async def gateway(engines, traces, *overrides):
    given = [*remote_settings(engines.base_url), f"traces.dir={traces}", "log.format=json", *overrides]
    command = ["-m", "antiphon_app", "serve", "--port=0", *(f"--set={setting}" for setting in given)]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stderr=subprocess.PIPE)
    try:
        async with asyncio.timeout(PATIENCE_S):
            ready = await anext(json.loads(line) async for line in process.stderr if b'"ready"' in line)
        yield Gateway(process, ready["url"].removeprefix("http://"))
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
