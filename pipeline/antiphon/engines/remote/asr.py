"""Speech recognition by any server with OpenAI's transcription route."""

import json
from contextlib import aclosing

import aiohttp

from antiphon.audio.pcm import LISTEN_RATE, Samples, silence, to_wav
from antiphon.engines.capabilities import Capabilities
from antiphon.engines.protocols import Asr, Transcript
from antiphon.engines.remote.http import Route, read_body
from antiphon.engines.runtime.job import current_job
from antiphon.engines.runtime.opening import Opened, Resources
from antiphon.settings import AsrSettings

DEFAULT_MODEL = "whisper-1"
LONGEST_TRANSCRIPT = 50_000  # characters
SHORTEST = LISTEN_RATE // 10  # OpenAI refuses anything under 0.1 s


async def open_asr(settings: AsrSettings, resources: Resources) -> Opened[Asr]:
    asr = await resources.stack.enter_async_context(aclosing(RemoteAsr(settings)))
    return Opened(asr, settings.model, "remote", Capabilities())


class RemoteAsr:
    def __init__(self, settings: AsrSettings) -> None:
        self._route = Route("asr", settings, "audio/transcriptions")
        self._fields = {"model": settings.model or DEFAULT_MODEL, "response_format": "json"}
        if settings.language != "auto":
            self._fields["language"] = settings.language
        self._hotwords = ", ".join(settings.hotwords)

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        # `prefix` stays here: a server would take it for earlier speech, and leave those words out.
        padded = silence(max(len(audio), SHORTEST))
        padded[: len(audio)] = audio
        form = aiohttp.FormData(self._fields)
        if self._hotwords and current_job().uses_hotwords:
            form.add_field("prompt", self._hotwords)
        form.add_field("file", to_wav(padded, LISTEN_RATE), filename="speech.wav", content_type="audio/wav")
        upload = form()
        async with self._route.post(await upload.as_bytes(), upload.content_type, private=()) as response:
            body = await read_body(response)
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        match answer:
            case {"text": str(text)}:
                return Transcript(" ".join(text[:LONGEST_TRANSCRIPT].split()))
            case {"error": _}:
                raise self._route.refusal(body, private=())
        raise self._route.failure("did not answer with a transcript; check asr.base_url")

    async def aclose(self) -> None:
        await self._route.aclose()
