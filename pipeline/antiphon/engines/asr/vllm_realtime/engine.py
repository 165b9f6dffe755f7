"""vLLM's `/v1/realtime`. Unlike in OpenAI's, a commit starts a request, and a final one ends it."""

import base64
import re
from collections.abc import AsyncGenerator, AsyncIterator

import msgspec

from antiphon.audio.pcm import Samples, to_pcm16
from antiphon.engines.protocols import Transcript
from antiphon.engines.remote.discovery import first_model
from antiphon.engines.remote.http import Route
from antiphon.engines.remote.sockets.connection import Connection
from antiphon.engines.remote.sockets.engines import SocketAsr

_QWEN_PREAMBLE = re.compile(r"language \w+<asr_text>")  # before each 5 s of Qwen3-ASR's words


class _Event(msgspec.Struct):
    type: str = ""
    delta: str = ""
    text: str = ""
    error: object = None
    code: str | None = None


class VllmRealtimeAsr(SocketAsr):
    def route(self) -> Route:
        return Route("asr", self.settings, "realtime")

    async def greet(self, connection: Connection) -> None:
        self.model = self.model or await first_model(self.settings)
        if not self.model:
            raise connection.route.failure("does not say which model it serves; set asr.model")
        while (await _next(connection)).type != "session.created":
            pass
        await connection.send({"type": "session.update", "model": self.model})

    async def recognise(
        self, connection: Connection, audio: AsyncIterator[Samples]
    ) -> AsyncGenerator[Transcript, None]:
        async def send() -> None:
            await connection.send({"type": "input_audio_buffer.commit", "final": False})
            async for samples in audio:
                await connection.send(
                    {
                        "type": "input_audio_buffer.append",
                        "audio": base64.b64encode(to_pcm16(samples)).decode(),
                    }
                )
            await connection.send({"type": "input_audio_buffer.commit", "final": True})

        text = ""
        with connection.sending(send()):
            while (event := await _next(connection)).type != "transcription.done":
                if event.type == "transcription.delta":
                    yield Transcript(_QWEN_PREAMBLE.sub(" ", text := text + event.delta))
        connection.is_reusable = True
        yield Transcript(_QWEN_PREAMBLE.sub(" ", event.text))


async def _next(connection: Connection) -> _Event:
    if (event := await connection.receive(_Event)).type == "error":
        raise connection.reported(event.error, 404 if event.code == "model_not_found" else None)
    return event
