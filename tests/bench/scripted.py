"""A Realtime server whose behaviour is known to the millisecond, behind a socket that needs no network."""

import asyncio
import base64
import json
from dataclasses import dataclass, field

import numpy as np
from websockets.exceptions import ConnectionClosed
from yarl import URL

from antiphon.audio.pcm import CALL_RATE, from_pcm16, silence, to_pcm16
from antiphon_app.bench.clips import Row, make_clip
from antiphon_app.simulate.realtime_caller import Target

TARGET = Target(URL("ws://127.0.0.1/v1/realtime"), None)
PACKET_S = 0.1


def sound(seconds):
    return np.full(round(seconds * CALL_RATE), 0.2, np.float32)


def quiet(seconds):
    return silence(round(seconds * CALL_RATE))


def encoded(samples):
    return base64.b64encode(to_pcm16(samples)).decode()


def clip(*stretches, text="what time is it"):
    """Speech and pauses by turns, in seconds, with quiet before and after."""
    parts = [quiet(s) if index % 2 else sound(s) for index, s in enumerate(stretches or [1])]
    audio = np.concatenate([quiet(0.4), *parts, quiet(0.6)])
    return make_clip(Row("clip", text, 0.4, len(audio) / CALL_RATE - 0.6), audio)


@dataclass
class Script:
    wait_s: float | None = 0.5  # of silence before it replies; none for never
    reply: list = field(default_factory=lambda: [sound(3)])  # audio, and seconds for which nothing is sent
    stop_s: float | None = 0.3  # of speech before it stops its reply
    is_paced: bool = True
    transcript: str | None = "What time is it?"


class ScriptedSocket:
    def __init__(self, script):
        """`script` is given the number of replies so far."""
        self.received = []
        self._script = script
        self._outbox = asyncio.Queue()
        self._speaking_s = self._silent_s = 0
        self._has_turn = False
        self._replies = 0
        self._reply = None

    async def send(self, message, text=None):
        event = json.loads(message)
        if event["type"] == "input_audio_buffer.append":
            self._hear(from_pcm16(base64.b64decode(event["audio"])))
            return
        self.received.append(event)
        if event["type"] == "response.cancel":
            self._reply.cancel()

    async def recv(self, decode=None):
        if (message := await self._outbox.get()) is None:
            raise ConnectionClosed(None, None)
        return message

    async def close(self):
        if self._reply:
            self._reply.cancel()
        self._outbox.put_nowait(None)

    def emit(self, kind, **fields):
        self._outbox.put_nowait(json.dumps({"type": kind, **fields}))

    def _hear(self, frame):
        script, is_loud = self._script(self._replies), frame.max() > 0.1
        self._speaking_s = round(self._speaking_s + 0.02, 2) if is_loud else 0
        self._silent_s = 0 if is_loud else round(self._silent_s + 0.02, 2)
        self._has_turn |= is_loud
        if self._speaking_s == script.stop_s:
            self.emit("input_audio_buffer.speech_started")
            if self._reply:
                self._reply.cancel()
        if self._has_turn and self._silent_s == script.wait_s:
            self._has_turn = False
            self._replies += 1
            self._reply = asyncio.create_task(self._answer(script, f"item_{self._replies}", self._reply))

    async def _answer(self, script, item, previous):
        if previous:
            await asyncio.wait([previous])
        if script.transcript is not None:
            self.emit("conversation.item.input_audio_transcription.completed", transcript=script.transcript)
        self.emit("response.created")
        self.emit("response.output_audio_transcript.delta", item_id=item, delta=f"Reply {item}.")
        status, packet = "cancelled", round(PACKET_S * CALL_RATE)
        try:
            for part in script.reply:
                if not isinstance(part, np.ndarray):
                    await asyncio.sleep(part)
                    continue
                for at in range(0, len(part), packet):
                    self.emit("response.output_audio.delta", item_id=item, delta=encoded(part[at:][:packet]))
                    await asyncio.sleep(len(part[at:][:packet]) / CALL_RATE * script.is_paced)
            status = "completed"
        finally:
            self.emit("response.done", response={"status": status, "output": [{"id": item}]})


def answer_calls(monkeypatch, script):
    """`script` is given the number of open calls, and of this call's replies. Returns the sockets."""
    sockets, lines = [], set()

    async def dial(url, key):
        script(len(lines) + 1, 0)  # which may refuse
        socket = ScriptedSocket(lambda replies: script(len(lines), replies))
        hang_up = socket.close

        async def close():
            lines.discard(socket)
            await hang_up()

        socket.close = close
        lines.add(socket)
        sockets.append(socket)
        return socket

    async def no_gauges(target):
        return {}

    monkeypatch.setattr("antiphon_app.simulate.realtime_caller.dial", dial)
    monkeypatch.setattr("antiphon_app.bench.load.read_gauges", no_gauges)
    return sockets
