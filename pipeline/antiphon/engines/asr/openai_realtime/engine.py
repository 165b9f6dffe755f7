"""OpenAI's transcription sessions, with their own turn detection off."""

import base64
from collections.abc import AsyncGenerator, AsyncIterator

import msgspec

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, silence, to_pcm16
from antiphon.audio.resample import Resampler
from antiphon.engines.protocols import Transcript
from antiphon.engines.remote.http import Route
from antiphon.engines.remote.sockets.connection import Connection
from antiphon.engines.remote.sockets.engines import SocketAsr

TRANSCRIPTION = "conversation.item.input_audio_transcription"
SHORTEST_COMMIT = CALL_RATE // 10
TAKE_LISTS = ("gpt-transcribe", "gpt-live-transcribe")  # of languages and of keywords
STATUS_OF_ERROR = {
    "invalid_api_key": 401,
    "insufficient_quota": 403,
    "rate_limit_exceeded": 429,
    "session_expired": 408,
    "invalid_request_error": 400,
}


class _Error(msgspec.Struct):
    message: str | None = None
    code: str | None = None
    type: str | None = None


class _Event(msgspec.Struct):
    type: str = ""
    delta: str | None = None
    transcript: str = ""
    error: _Error | None = None


class OpenAiRealtimeAsr(SocketAsr):
    default_model = "gpt-live-transcribe"

    def route(self) -> Route:
        return Route("asr", self.settings, "realtime", {"intent": "transcription"})

    async def greet(self, connection: Connection) -> None:
        heard = {
            "format": {"type": "audio/pcm", "rate": CALL_RATE},
            "transcription": self._transcription(),
            "turn_detection": None,
        }
        await connection.send(
            {"type": "session.update", "session": {"type": "transcription", "audio": {"input": heard}}}
        )
        while (await _next(connection)).type != "session.updated":
            pass

    def _transcription(self) -> dict[str, object]:
        language = "" if self.settings.language == "auto" else self.settings.language
        hints: dict[str, object] = {"language": language, "prompt": ", ".join(self.settings.hotwords)}
        if str(self.model).startswith(TAKE_LISTS):
            hints = {"languages": [language] if language else [], "keywords": list(self.settings.hotwords)}
        return {"model": self.model, **{name: hint for name, hint in hints.items() if hint}}

    async def recognise(
        self, connection: Connection, audio: AsyncIterator[Samples]
    ) -> AsyncGenerator[Transcript, None]:
        async def append(samples: Samples) -> int:
            if len(samples):
                await connection.send(
                    {
                        "type": "input_audio_buffer.append",
                        "audio": base64.b64encode(to_pcm16(samples)).decode(),
                    }
                )
            return len(samples)

        async def send() -> None:
            resampler, sent = Resampler(LISTEN_RATE, CALL_RATE), 0
            async for samples in audio:
                sent += await append(resampler.push(samples))
            sent += await append(resampler.flush())
            await append(silence(max(SHORTEST_COMMIT - sent, 0)))
            await connection.send({"type": "input_audio_buffer.commit"})

        text = ""
        with connection.sending(send()):
            while (event := await _next(connection)).type != f"{TRANSCRIPTION}.completed":
                if event.type == f"{TRANSCRIPTION}.delta":
                    yield Transcript(text := text + (event.delta or ""))
        connection.is_reusable = True
        yield Transcript(event.transcript)


async def _next(connection: Connection) -> _Event:
    event = await connection.receive(_Event)
    if error := event.error:
        raise connection.reported(
            error.message, STATUS_OF_ERROR.get(error.code or "") or STATUS_OF_ERROR.get(error.type or "")
        )
    return event
