"""A scriptable OpenAI-style server on loopback.

async with engine_server() as server:
    server.chat = chat("Hello", 0.5, " there.")  # numbers are pauses, in seconds
    server.speech = lambda request: speech(tone(len(request.body["input"]) / 15))
    server.transcription = [refusal(503, "busy"), transcription("hi")]  # in turn; the last one repeats
    ...  # point an engine at server.base_url, then read server.requests and server.aborted
"""

import asyncio
import json
import math
from collections.abc import Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import numpy as np
from aiohttp import web

from antiphon.audio.pcm import to_pcm16

ROUTES = {"transcription": "audio/transcriptions", "chat": "chat/completions", "speech": "audio/speech"}
STALL = math.inf
HANG_UP = object()
DONE = b"data: [DONE]\n\n"


@dataclass
class Answer:
    steps: Iterable  # bytes to send, seconds to wait, or HANG_UP; the headers go with the first bytes
    content_type: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    route: str  # a key of ROUTES
    body: dict  # the JSON, or the form's fields with the upload as bytes
    headers: dict
    port: int  # the client's, which tells connections apart
    aborted: asyncio.Event = field(default_factory=asyncio.Event)


def event(payload):
    return f"data: {json.dumps(payload, ensure_ascii=False)}\n\n".encode()


def delta(finish_reason=None, **fields):
    return event({"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]})


def events(*steps):
    return Answer(steps, "text/event-stream")


def chat(*steps):
    """A whole reply, in which each string is a token."""
    middle = [delta(content=step) if isinstance(step, str) else step for step in steps]
    return events(delta(role="assistant", content=""), *middle, delta("stop"), DONE)


def tool_call(name, arguments, *words, call_id="call_1"):
    """A reply that says `words`, and then calls a tool."""
    call = {"index": 0, "id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return events(
        *(delta(content=word) for word in words), delta(tool_calls=[call]), delta("tool_calls"), DONE
    )


def transcription(text, delay=0):
    return Answer([delay, json.dumps({"text": text}).encode()])


def speech(*steps, content_type="audio/pcm", headers=None):
    return Answer(steps, content_type, headers=headers or {})


def refusal(status, message, **fields):
    return Answer([json.dumps({"error": {"message": message, **fields}}).encode()], status=status)


def tone(seconds, hertz=440, rate=24_000):
    return to_pcm16(0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate))


class EngineServer:
    """Each route's script is an Answer, a list of them, or a function from the Request to one."""

    def __init__(self):
        self.base_url = ""
        self.requests = []
        self.transcription = transcription("What time is it?")
        self.chat = chat("It is", " noon.")
        self.speech = speech(tone(0.5))
        self.models = []

    @property
    def aborted(self):
        return [request for request in self.requests if request.aborted.is_set()]

    def requests_to(self, route):
        return [request for request in self.requests if request.route == route]

    async def list_models(self, _):
        return web.json_response({"data": self.models})

    async def handle(self, incoming):
        request = await _record(incoming)
        self.requests.append(request)
        script = getattr(self, request.route)
        if isinstance(script, list):
            script = script.pop(0) if len(script) > 1 else script[0]
        try:
            return await _play(script(request) if callable(script) else script, incoming)
        except ConnectionError:
            request.aborted.set()
            return web.Response()
        except asyncio.CancelledError:
            request.aborted.set()
            raise


async def _record(incoming):
    if incoming.content_type == "application/json":
        body = await incoming.json()
    else:
        body = {
            part.name: bytes(await part.read()) if part.filename else await part.text()
            async for part in await incoming.multipart()
        }
    port = incoming.transport.get_extra_info("peername")[1]
    return Request(incoming.match_info.route.name, body, incoming.headers, port)


async def _play(answer, incoming):
    headers = {"Content-Type": answer.content_type, **answer.headers}
    response = web.StreamResponse(status=answer.status, headers=headers)
    for step in answer.steps:
        if step is HANG_UP:
            incoming.transport.close()
            break
        if isinstance(step, bytes):
            await response.prepare(incoming)
            await response.write(step)
        elif step == STALL:
            await asyncio.Event().wait()
        else:
            await asyncio.sleep(step)
    return response


@asynccontextmanager
async def engine_server(server=None):
    server = server or EngineServer()
    app = web.Application(client_max_size=2**26)
    for name, path in ROUTES.items():
        app.router.add_post(f"/v1/{path}", server.handle, name=name)
    app.router.add_get("/v1/models", server.list_models)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=512).start()
        server.base_url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        yield server
    finally:
        await runner.cleanup()
