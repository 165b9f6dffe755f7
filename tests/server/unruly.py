"""A caller who draws on every route and event at its limits. Only for a server that the test started."""

import asyncio
import base64
import json
from contextlib import suppress

import aiohttp
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from antiphon.audio.pcm import CALL_RATE, to_pcm16, to_wav
from tests.support.voices import hum

LISTEN_S = 0.3  # after its last message, before it hangs up


def event(kind, **fields):
    return json.dumps({"type": kind, **fields})


def item(text="Hello", **part):
    content = [part or {"type": "input_text", "text": text}]
    return event("conversation.item.create", item={"role": "user", "content": content})


def append(data):
    return event("input_audio_buffer.append", audio=base64.b64encode(data).decode())


def noise(seconds):
    return to_pcm16(hum(1, rate=CALL_RATE)) * seconds


def nested(count):
    return "[" + "[]," * count + "[]]"


def tool(parameters):
    return {"session": {"tools": [{"name": "t", "parameters": parameters}]}}


RESPOND, CANCEL = event("response.create"), event("response.cancel")
ASIDE = {"conversation": "none", "output_modalities": ["text"], "instructions": "Repeat this word. " * 170}
MU_LAW = event("session.update", session={"audio": {"input": {"format": {"type": "audio/pcmu"}}}})

IN_A_CALL = {
    "metadata": lambda: [
        '{"type":"response.create","response":{"metadata":{' + '"k":"",' * 2_000_000 + '"z":""}}}'
    ],
    "ignored field": lambda: ['{"type":"response.create","x":' + nested(5_000_000) + "}"],
    "just small enough": lambda: ['{"type":"response.cancel","x":' + nested(9000) + "}"] * 50,
    "escapes": lambda: ['{"type":"response.cancel","x":"' + '\\",' * 300_000 + '"}'] * 5,
    "wide schema": lambda: [event("session.update", **tool({"enum": [[]] * 9000}))] * 20,
    "long instructions": lambda: [
        event("session.update", session={"instructions": f"{n} word " * 12_000}) for n in range(9)
    ],
    "out of band": lambda: [item(), *[event("response.create", response=ASIDE)] * 4],
    "long prompts": lambda: [one for n in range(4) for one in (CANCEL, item(f"{n} word " * 3000), RESPOND)],
    "create and cancel": lambda: [item("x 1 " * 25_000), *[RESPOND, CANCEL] * 200],
    "full history": lambda: [*[item("1 " * 150)] * 1100, RESPOND],
    "long audio": lambda: [append(noise(240))],
    "long mu-law": lambda: [MU_LAW, append(b"\xff" * 8000 * 600)],
    "audio items": lambda: [item(type="input_audio", audio=base64.b64encode(noise(59)).decode())] * 3,
    "tiny packets": lambda: [append(b"\0\0")] * 20_000,
    "commits": lambda: [append(noise(1)), event("input_audio_buffer.commit")] * 60,
    "rubbish": lambda: ["x"] * 20_000,
}
ON_SPEAK = {
    "speak rubbish": lambda: ["x"] * 20_000,
    "speak nested": lambda: ['{"type":"speak","x":' + nested(5_000_000) + "}"],
    "speak a book": lambda: [event("speak", text="Say 12345 things, and then more. " * 600)] * 4,
}
POSTED = {
    "speech": ("/v1/audio/speech", lambda: '{"input":"Hi","x":' + nested(600_000) + "}"),
    "long speech": ("/v1/audio/speech", lambda: json.dumps({"input": "word " * 4000})),
    "secret": ("/v1/realtime/client_secrets", lambda: '{"metadata":{"x":' + nested(600_000) + "}}"),
    "cursor": ("/traces/turns", lambda: json.dumps(dict.fromkeys(map(str, range(100_000)), 1))),
    "advice": ("/traces/advice", lambda: nested(600_000)),
}
_UPGRADE = (
    b"GET /v1/realtime HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n\r\n"
)
_CHUNKED = b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
RAW = {
    "pings": lambda: [_UPGRADE, b"\x89\x80\0\0\0\0" * 100_000],
    "fragments": lambda: [_UPGRADE, b"\x01\x80\0\0\0\0" + b"\x00\x80\0\0\0\0" * 100_000],
    "one-byte chunks": lambda: [_CHUNKED + b"1\r\n \r\n" * 50_000],
    "pipelining": lambda: [b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" * 3000],
    "long head": lambda: [b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 100_000],
}
MOVES = [*IN_A_CALL, *ON_SPEAK, *POSTED, *RAW, "upload", "silent sockets"]


async def make_move(name, port, longest_s=3.0, listen_s=LISTEN_S):
    """However the server takes it is fine. What matters is what the other callers notice."""
    with suppress(OSError, TimeoutError, WebSocketException, aiohttp.ClientError):
        async with asyncio.timeout(longest_s):
            if name in POSTED or name == "upload":
                await _post(name, port)
            elif name in RAW or name == "silent sockets":
                await _write(RAW[name]() if name in RAW else [], port, 1 if name in RAW else 300, listen_s)
            else:
                path = "realtime" if name in IN_A_CALL else "speak"
                await _send((IN_A_CALL | ON_SPEAK)[name](), f"ws://127.0.0.1:{port}/v1/{path}", listen_s)


async def _send(messages, url, listen_s):
    socket = await connect(url, proxy=None, max_size=None, max_queue=None, compression=None)
    try:
        for count, message in enumerate(messages):
            await socket.send(message)
            if count % 100 == 0:
                await asyncio.sleep(0)
        await asyncio.sleep(listen_s)
    finally:
        socket.transport.abort()


async def _post(name, port):
    if name == "upload":
        path, data = "/v1/audio/transcriptions", aiohttp.FormData()
        data.add_field("file", to_wav(hum(1, rate=8000).repeat(600), 8000), filename="long.wav")
    else:
        path, data = POSTED[name][0], POSTED[name][1]()
    async with aiohttp.request("POST", f"http://127.0.0.1:{port}{path}", data=data) as response:
        await response.read()


async def _write(pieces, port, sockets, listen_s):
    writers = []
    try:
        for _ in range(sockets):
            writers.append((await asyncio.open_connection("127.0.0.1", port))[1])
        for piece in pieces:
            writers[0].write(piece)
            await asyncio.sleep(0.1)
        await asyncio.sleep(listen_s)
    finally:
        for writer in writers:
            writer.transport.abort()
