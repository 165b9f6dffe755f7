"""Speech from any server with OpenAI's speech route, passed on as it arrives."""

import base64
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing

import aiohttp

from antiphon.engines.capabilities import Capabilities, VoiceTraits
from antiphon.engines.protocols import Speech, Tts
from antiphon.engines.remote.chat_stream import frames
from antiphon.engines.remote.http import Route, read_body
from antiphon.engines.remote.pcm_stream import NotPcmError, PcmStream
from antiphon.engines.runtime.job import current_job
from antiphon.engines.runtime.opening import Opened, Resources
from antiphon.settings import TtsSettings

DEFAULT_MODEL = "tts-1"
DEFAULT_VOICE = "alloy"
# Every OpenAI model has these, and so do the servers that imitate one. Its later voices are less sure.
COMMON_VOICES = frozenset({"alloy", "echo", "fable", "nova", "onyx", "shimmer"})
SLOWEST, FASTEST = 0.25, 4.0
LONGEST_EVENT = 2**22  # a minute of audio
CHUNKS_AT_ONCE = 2  # the next chunk's wait for its first byte passes while this one arrives


async def open_tts(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    tts = await resources.stack.enter_async_context(aclosing(RemoteTts(settings)))
    return Opened(tts, settings.model, "remote", Capabilities(voice=tts.traits))


class RemoteTts:
    def __init__(self, settings: TtsSettings) -> None:
        self._route = Route("tts", settings, "audio/speech")
        self._settings = settings
        voice = settings.voice or DEFAULT_VOICE
        others = COMMON_VOICES if voice in COMMON_VOICES else frozenset()
        self.traits = VoiceTraits(voice, others, changes_speed=True, chunks_at_once=CHUNKS_AT_ONCE)

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        if not any(character.isalnum() for character in text):
            return  # servers refuse it, or babble
        voicing = current_job().voicing
        speed = min(max(self._settings.speed * voicing.speed, SLOWEST), FASTEST)
        fields = {**self._fields(voicing.voice, speed), "response_format": self._settings.response_format}
        body = json.dumps({**fields, **self._settings.extra_body, "input": text})
        has_spoken = False
        async with self._route.post(body.encode(), "application/json", [text]) as response:
            if response.content_type.endswith("json"):
                answer = await read_body(response)
                raise self._route.refusal(answer, [text], "sent JSON instead of audio")
            has_events = response.content_type == "text/event-stream"
            try:
                async with aclosing(
                    self._events(response, text) if has_events else self._raw(response)
                ) as pieces:
                    async for speech in pieces:
                        if len(speech.samples):
                            has_spoken = True
                            yield speech
            except NotPcmError as found:
                problem = f"sent {found} instead of 16-bit PCM; try tts.response_format=wav"
                raise self._route.failure(problem) from None
        if not has_spoken:
            raise self._route.failure("sent no audio; check tts.model and tts.voice")

    async def aclose(self) -> None:
        await self._route.aclose()

    def _fields(self, voice: str | None, speed: float) -> dict[str, object]:
        fields: dict[str, object] = {
            "model": self._settings.model or DEFAULT_MODEL,
            "voice": voice or self.traits.voice,
        }
        return fields if speed == 1 else fields | {"speed": speed}

    async def _events(self, response: aiohttp.ClientResponse, text: str) -> AsyncGenerator[Speech, None]:
        audio, is_done = None, False
        async for payload in frames(response.content.iter_any(), self._route, LONGEST_EVENT):
            try:
                event = {} if payload == "[DONE]" else json.loads(payload)
                kind, data = event.get("type"), base64.b64decode(event.get("audio") or "")
            except (ValueError, TypeError, AttributeError, RecursionError):
                raise NotPcmError("events that cannot be read") from None
            if kind == "speech.audio.error" or event.get("error"):
                raise self._route.refusal(payload, [text])
            is_done = is_done or kind == "speech.audio.done"
            if kind == "speech.audio.delta":
                audio = audio or PcmStream.of_event(event, response.headers, self._settings.sample_rate)
                yield Speech(audio.push(data), audio.rate)
        if not is_done:
            raise self._route.failure("hung up before its answer was complete; see the server's log")

    async def _raw(self, response: aiohttp.ClientResponse) -> AsyncGenerator[Speech, None]:
        audio = PcmStream(response.headers, self._settings.sample_rate)
        async for piece in response.content.iter_any():
            yield Speech(audio.push(piece), audio.rate)
