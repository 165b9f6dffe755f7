"""ElevenLabs' multi-context WebSocket. Each chunk of text is a context of its own."""

import asyncio
from collections.abc import AsyncGenerator, Mapping

import msgspec

from antiphon.audio.pcm import CALL_RATE
from antiphon.engines.protocols import Speech, WordEnd
from antiphon.engines.remote.http import Route
from antiphon.engines.remote.sockets.connection import Connection
from antiphon.engines.remote.sockets.engines import PcmPieces, SocketTts
from antiphon.engines.tts.shared.word_marks import WordMarks

LONGEST_IDLE_S = 180  # the most that it allows
QUIET_S = 0.3  # after audio whose timings do not show that the text is all said
STATUS_OF_ERROR = {
    "invalid_api_key": 401,
    "quota_exceeded": 403,
    "voice_not_found": 400,
    "too_many_concurrent_requests": 429,
}


class _Alignment(msgspec.Struct, rename="camel"):
    chars: list[str] | None = None
    char_start_times_ms: list[float] | None = None
    char_durations_ms: list[float] | None = None


class _Message(msgspec.Struct, rename="camel"):
    context_id: str | None = None
    audio: bytes | None = None
    alignment: _Alignment | None = None
    is_final: bool | None = None
    error: str | None = None
    message: str | None = None


class ElevenLabsTts(SocketTts):
    default_model = "eleven_flash_v2_5"
    default_voice = "JBFqnCBsd6RMkjVDRZzb"
    speeds = (0.7, 1.2)

    def route(self) -> Route:
        query = {
            "model_id": str(self.model),
            "output_format": f"pcm_{CALL_RATE}",
            "auto_mode": "true",
            "sync_alignment": "true",
            "inactivity_timeout": str(LONGEST_IDLE_S),
        }
        return Route(
            "tts",
            self.settings,
            f"v1/text-to-speech/{self.voice}/multi-stream-input",
            query,
            ("xi-api-key", ""),
        )

    def cancellation(self, context_id: str) -> Mapping[str, object]:
        return {"context_id": context_id, "close_context": True}

    async def speak(
        self, connection: Connection, context_id: str, text: str, speed: float
    ) -> AsyncGenerator[Speech, None]:
        opening = dict(self.settings.extra_body)
        if speed != 1:
            given = opening.get("voice_settings")
            opening["voice_settings"] = (given if isinstance(given, dict) else {}) | {"speed": speed}
        for fields in (opening | {"text": " "}, {"text": f"{text.strip()} "}, {"flush": True}):
            await connection.send({**fields, "context_id": context_id})
        audio, marks, said_s, is_closed = PcmPieces(), WordMarks(text), 0.0, False
        while True:
            # Only a context that has been closed gets its last message.
            try:
                async with asyncio.timeout(
                    None if is_closed or not said_s else 0 if marks.is_all_said else QUIET_S
                ):
                    message = await connection.receive(_Message, [text])
            except TimeoutError:
                is_closed = True
                await connection.send(self.cancellation(context_id))
                continue
            if message.context_id not in (context_id, None):
                continue
            if message.error:
                raise connection.reported(
                    message.message or message.error, STATUS_OF_ERROR.get(message.error), [text]
                )
            if message.audio:
                samples = audio.push(message.audio)
                yield Speech(samples, CALL_RATE, _words(message.alignment or _Alignment(), marks, said_s))
                said_s += len(samples) / CALL_RATE
            if message.is_final:
                return


def _words(timed: _Alignment, marks: WordMarks, began_s: float) -> tuple[WordEnd, ...]:
    letters = zip(
        timed.chars or (), timed.char_start_times_ms or (), timed.char_durations_ms or (), strict=False
    )
    return tuple(
        mark
        for letter, start, length in letters
        for mark in marks.advance(letter, began_s + (start + length) / 1000)
    )
