"""As much of a Realtime server as `antiphon bench` needs, for the peers' adapters to share."""

import asyncio
import base64
import json
import sys
import time
from contextlib import suppress

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

RATE = 24_000
LEAD_S = 0.06  # as Antiphon gives a stock client


class Caller:
    def __init__(self, socket):
        self._socket = socket
        self._replies = 0
        self._is_replying = False
        self._runs_dry_at = 0.0

    async def microphone(self, on_cancel):
        """Yields PCM until the caller hangs up."""
        with suppress(ConnectionClosed):
            async for event in self._socket:
                match json.loads(event):
                    case {"type": "input_audio_buffer.append", "audio": audio}:
                        yield base64.b64decode(audio)
                    case {"type": "response.cancel"}:
                        await on_cancel()

    async def play(self, pcm):
        """Returns when the caller is ready for more."""
        if not self._is_replying:
            self._replies, self._is_replying = self._replies + 1, True
            await self._send("response.created")
        audio = base64.b64encode(pcm).decode()
        await self._send("response.output_audio.delta", item_id=f"reply_{self._replies}", delta=audio)
        self._runs_dry_at = max(self._runs_dry_at, time.monotonic()) + len(pcm) / 2 / RATE
        await asyncio.sleep(self._runs_dry_at - LEAD_S - time.monotonic())

    async def end_reply(self, was_interrupted):
        if self._is_replying:
            self._is_replying = False
            await self._send(
                "response.done", response={"status": "cancelled" if was_interrupted else "completed"}
            )

    async def _send(self, kind, **fields):
        with suppress(ConnectionClosed):
            await self._socket.send(json.dumps({"type": kind, **fields}))


def run(answer):
    """Calls `answer(caller, base_url, instructions)` for each call. The command line gives the rest."""
    port, *arguments = sys.argv[1:]

    async def listen():
        handle = lambda socket: answer(Caller(socket), *arguments)  # noqa: E731
        async with serve(handle, "127.0.0.1", int(port), compression=None):
            await asyncio.Event().wait()

    asyncio.run(listen())
