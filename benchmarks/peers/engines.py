"""Antiphon's own engines behind OpenAI's three routes, so that a peer gets the same weights and runtimes."""

import argparse
import asyncio
import json
import tempfile
from contextlib import aclosing
from pathlib import Path

from aiohttp import web

from antiphon.audio.files import read_audio
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, to_pcm16
from antiphon.audio.resample import Resampler
from antiphon.config import load_settings
from antiphon.engines.loader import open_engines
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.messages import Message


def message_of(sent):
    content = sent["content"]
    text = content if isinstance(content, str) else " ".join(part["text"] for part in content)
    return Message("system" if sent["role"] == "developer" else sent["role"], text)


def routes_for(engines):
    routes = web.RouteTableDef()

    @routes.post("/v1/audio/transcriptions")
    async def transcribe(request):
        with tempfile.NamedTemporaryFile() as upload, working_on(Job(lambda: Urgency.WAITING)):
            upload.write((await request.post())["file"].file.read())
            upload.flush()
            heard = await engines.asr.transcribe(read_audio(Path(upload.name), LISTEN_RATE))
        return web.json_response({"text": heard.text})

    @routes.post("/v1/chat/completions")
    async def answer(request):
        messages = list(map(message_of, (await request.json())["messages"]))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        async with aclosing(engines.llm.stream(messages)) as tokens:
            async for token in tokens:
                chunk = {"id": "reply", "choices": [{"index": 0, "delta": {"content": token}}]}
                await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
        await response.write(b"data: [DONE]\n\n")
        return response

    @routes.post("/v1/audio/speech")
    async def speak(request):
        text, resampler = (await request.json())["input"], None
        response = web.StreamResponse(headers={"Content-Type": "audio/pcm", "X-Request-Id": "speech"})
        await response.prepare(request)
        with working_on(Job(lambda: Urgency.WAITING)):
            async with aclosing(engines.tts.stream(text)) as pieces:
                async for speech in pieces:
                    resampler = resampler or Resampler(speech.rate, CALL_RATE)
                    await response.write(to_pcm16(resampler.push(speech.samples)))
        return response

    return routes


async def serve(port, settings):
    async with open_engines(settings) as engines:
        app = web.Application(client_max_size=2**25)
        app.add_routes(routes_for(engines))
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("--config", action="append", default=[])
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    asyncio.run(serve(args.port, load_settings(args.config, [*args.set, "turn.model="])))
