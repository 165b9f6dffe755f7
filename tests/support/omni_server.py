"""vLLM-Omni's speech routes on loopback, as its documentation describes them."""

import asyncio
import base64
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.engine_server import event, tone

MODEL, VOICES, RATE = "Qwen/Qwen3-TTS", ["ryan", "vivian"], 44_100
PCM = tone(0.3, rate=RATE)
PIECES = [PCM[:1001], PCM[1001:9000], PCM[9000:]]
DONE = {"type": "speech.audio.done"}


@dataclass
class OmniServer:
    only_events: bool = False  # as a version that does not know `stream_format` would answer
    voices: object = field(default_factory=lambda: {"voices": VOICES, "uploaded_voices": []})
    last_event: dict | None = field(default_factory=lambda: DONE)
    stalls: bool = False  # after the first piece
    base_url: str = ""
    requests: list = field(default_factory=list)
    aborted: asyncio.Event = field(default_factory=asyncio.Event)

    async def list_voices(self, _request):
        return web.json_response(self.voices) if self.voices else web.Response(status=404)

    async def speak(self, request):
        self.requests.append(body := await request.json())
        if problem := _problem_with(body):
            return web.json_response({"error": {"message": problem}}, status=400)
        headers = {"Content-Type": "audio/pcm", "x-audio-sample-rate": str(RATE), "x-audio-channels": "1"}
        if not body.get("stream"):
            return web.Response(body=PCM, headers=headers)
        pieces = PIECES
        if self.only_events or body.get("stream_format") != "audio":
            headers = {"Content-Type": "text/event-stream"}
            pieces = [_named(one) for one in (*map(_delta, PIECES), self.last_event) if one]
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        try:
            for piece in pieces:
                await response.write(piece)
                await (asyncio.Event().wait() if self.stalls else asyncio.sleep(0))
        except asyncio.CancelledError:
            self.aborted.set()
            raise
        return response


def _problem_with(body):
    if body.get("model", MODEL) != MODEL:
        return "no such model"
    if "ref_audio" not in body and body.get("voice", "vivian").lower() not in VOICES:
        return "no such voice"
    if body.get("stream") and (body.get("speed", 1) != 1 or body["response_format"] not in ("pcm", "wav")):
        return "streaming needs pcm at speed 1"
    return None


def _delta(pcm):
    return {"type": "speech.audio.delta", "audio": base64.b64encode(pcm).decode(), "sample_rate": RATE}


def _named(payload):
    return f"event: {payload['type']}\n".encode() + event(payload)


@asynccontextmanager
async def omni_server(**behaviour):
    server = OmniServer(**behaviour)
    app = web.Application(client_max_size=2**24)
    app.add_routes(
        [web.get("/v1/audio/voices", server.list_voices), web.post("/v1/audio/speech", server.speak)]
    )
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        server.base_url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        yield server
    finally:
        await runner.cleanup()
