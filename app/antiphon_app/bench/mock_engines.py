"""OpenAI-style engines of fixed delay, 580 ms in all to first audio, in a process of their own.

The process stops when its standard input closes, which the system sees to however the parent ends.
"""

import asyncio
import json
import math
import random
import signal
import socket
import struct
import sys
from contextlib import suppress

from aiohttp import web

TRANSCRIPT_S = 0.15
FIRST_TOKEN_S = 0.15
TOKEN_S = 0.02  # so the first clause, of five words and a comma, is whole at 250 ms
FIRST_AUDIO_S = 0.18
WORD_S = 0.3

RATE = 24_000
TONE_HZ = 300
PERIOD = b"".join(
    struct.pack("<h", round(8000 * math.cos(2 * math.pi * TONE_HZ * n / RATE)))
    for n in range(RATE // TONE_HZ)
)

TRANSCRIPT = "Where can I buy these things today?"
# No two clauses are likely to be alike, so a phrase cache cannot shorten the wait.
REPLY = "Try * * or * , then * * near * * . Most * * shops sell * * too ."
THINGS = (
    "apple basket candle carpet cheese cherry coffee copper cotton flower garden ginger guitar hammer honey "
    "jacket kettle ladder lemon marble mirror needle olive paper pencil pepper pillow pocket ribbon saddle "
    "silver spoon sugar table ticket timber tomato velvet walnut window"
)


async def transcribe(request: web.Request) -> web.Response:
    await asyncio.gather(request.read(), asyncio.sleep(TRANSCRIPT_S))
    return web.json_response({"text": TRANSCRIPT})


async def chat(request: web.Request) -> web.StreamResponse:
    now = asyncio.get_running_loop().time
    first_at = now() + FIRST_TOKEN_S
    await request.read()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with suppress(ConnectionError):
        await response.prepare(request)
        for index, token in enumerate(reply_tokens()):
            await asyncio.sleep(first_at + index * TOKEN_S - now())
            chunk = {"choices": [{"delta": {"content": token}}]}
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
        await response.write(b"data: [DONE]\n\n")
    return response


def reply_tokens() -> list[str]:
    things = THINGS.split()
    first, *rest = (random.choice(things) if word == "*" else word for word in REPLY.split())
    return [first, *(f" {word}" if word.isalpha() else word for word in rest)]


async def speak(request: web.Request) -> web.Response:
    body, _ = await asyncio.gather(request.json(), asyncio.sleep(FIRST_AUDIO_S))
    periods = round(len(body["input"].split()) * WORD_S * TONE_HZ)
    return web.Response(body=PERIOD * periods, content_type="audio/pcm")


async def serve(port: int) -> None:
    app = web.Application(client_max_size=2**25)
    app.router.add_post("/v1/audio/transcriptions", transcribe)
    app.router.add_post("/v1/chat/completions", chat)
    app.router.add_post("/v1/audio/speech", speak)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", port))
    await web.SockSite(runner, listener).start()
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    asyncio.run(serve(int(sys.argv[1])))
