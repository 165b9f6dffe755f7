"""Speech from any server with OpenAI's speech route, passed on as it arrives."""

import json
from collections.abc import AsyncGenerator

from antiphon.engines.http import Route
from antiphon.engines.protocols import Speech
from antiphon.engines.tts.pcm_stream import NotPcmError, PcmStream
from antiphon.settings import TtsSettings

DEFAULT_MODEL = "tts-1"
DEFAULT_VOICE = "alloy"


class RemoteTts:
    def __init__(self, settings: TtsSettings) -> None:
        self._route = Route("tts", settings, "audio/speech")
        self._fields: dict[str, object] = {
            "model": settings.model or DEFAULT_MODEL,
            "voice": settings.voice or DEFAULT_VOICE,
            "response_format": "pcm",
        }
        if settings.speed != 1:
            self._fields["speed"] = settings.speed
        elif settings.engine == "vllm":  # vLLM-Omni streams only if asked, and only at normal speed
            self._fields |= {"stream": True, "stream_format": "audio"}

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        if not any(character.isalnum() for character in text):
            return  # servers refuse it, or babble
        body = json.dumps({**self._fields, "input": text}).encode()
        has_spoken = False
        async with self._route.post(body, "application/json", [text]) as response:
            if response.content_type.endswith("json"):
                answer = await response.text(errors="replace")
                raise self._route.refusal(answer, [text], "sent JSON instead of audio")
            audio = PcmStream(response.headers)
            try:
                async for piece in response.content.iter_any():
                    if len(samples := audio.push(piece)):
                        has_spoken = True
                        yield Speech(samples, audio.rate)
            except NotPcmError as found:
                problem = f"sent {found} instead of 16-bit PCM; use a server that honours response_format=pcm"
                raise self._route.failure(problem) from None
        if not has_spoken:
            raise self._route.failure("sent no audio; check tts.model and tts.voice")

    async def aclose(self) -> None:
        await self._route.aclose()
