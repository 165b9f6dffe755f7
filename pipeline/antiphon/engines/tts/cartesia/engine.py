"""Cartesia's WebSocket. Each chunk of text is a context of its own."""

from collections.abc import AsyncGenerator, Mapping

import msgspec

from antiphon.audio.pcm import CALL_RATE, silence
from antiphon.engines.protocols import Speech
from antiphon.engines.remote.http import Route
from antiphon.engines.remote.sockets.connection import Connection
from antiphon.engines.remote.sockets.engines import PcmPieces, SocketTts
from antiphon.engines.tts.shared.word_marks import WordMarks

VERSION = "2026-08-14"


class _Timestamps(msgspec.Struct):
    words: list[str] = []
    end: list[float] = []


class _Message(msgspec.Struct):
    type: str = ""
    context_id: str | None = None
    data: bytes = b""
    word_timestamps: _Timestamps | None = None
    message: str | None = None
    error: str | None = None
    status_code: int | None = None


class CartesiaTts(SocketTts):
    default_model = "sonic-3.5"
    default_voice = "e07c00bc-4134-4eae-9ea4-1a55fb45746b"
    speeds = (0.6, 1.5)

    def route(self) -> Route:
        return Route("tts", self.settings, "tts/websocket", headers={"Cartesia-Version": VERSION})

    def cancellation(self, context_id: str) -> Mapping[str, object]:
        return {"context_id": context_id, "cancel": True}

    async def speak(
        self, connection: Connection, context_id: str, text: str, speed: float
    ) -> AsyncGenerator[Speech, None]:
        request = {
            "model_id": self.model,
            "voice": {"mode": "id", "id": self.voice},
            "language": self.settings.language,
            "add_timestamps": True,
            "max_buffer_delay_ms": 0,  # or it would wait 3 s for more text
            **({} if speed == 1 else {"generation_config": {"speed": speed}}),
            **self.settings.extra_body,
            "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": CALL_RATE},
        }
        await connection.send(request | {"context_id": context_id, "transcript": text, "continue": False})
        audio, marks = PcmPieces(), WordMarks(text)
        while True:
            message = await connection.receive(_Message, [text])
            if message.context_id not in (context_id, None):
                continue
            if message.type == "error":
                raise connection.reported(message.message or message.error, message.status_code, [text])
            if message.type == "done":
                return
            if message.data:
                yield Speech(audio.push(message.data), CALL_RATE)
            if times := message.word_timestamps:
                words = (
                    mark
                    for word, end in zip(times.words, times.end, strict=False)
                    for mark in marks.advance(word, end)
                )
                yield Speech(silence(0), CALL_RATE, tuple(words))
