"""vLLM-Omni's speech route: streamed as it is decoded, in a listed voice or one cloned from a clip."""

import base64
import json
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from antiphon.audio.pcm import to_wav
from antiphon.engines.capabilities import Capabilities
from antiphon.engines.protocols import Tts
from antiphon.engines.remote.http import Route
from antiphon.engines.remote.tts import RemoteTts
from antiphon.engines.runtime.opening import Opened, Resources
from antiphon.engines.tts.shared.cloning import read_clip
from antiphon.errors import ConfigError, EngineError
from antiphon.settings import TtsSettings

CLIP_RATE = 24_000
LONGEST_CLIP_S = 30  # it travels with every request


async def open_omni(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    tts = await resources.stack.enter_async_context(aclosing(OmniTts(settings)))
    await tts.list_voices()
    return Opened(tts, settings.model, "remote", Capabilities(voice=tts.traits))


class OmniTts(RemoteTts):
    def __init__(self, settings: TtsSettings) -> None:
        super().__init__(settings)
        self.traits = replace(self.traits, voice=settings.voice, voices=frozenset())
        clip = settings.reference_audio
        # What is left unset is the server's to choose: it has one model, and that model's own default voice.
        self._own_voice = {
            "voice": settings.voice,
            "ref_audio": clip and _as_data_url(clip),
            "ref_text": clip and settings.reference_text,
        }

    async def list_voices(self) -> None:
        """Learn which voices a request may choose. If the server will not say, there are no others."""
        route = Route("tts", self._settings, "audio/voices")
        try:
            voices = frozenset(name.lower() for name in json.loads(await route.get())["voices"])
        except (EngineError, ValueError, LookupError, TypeError, AttributeError):
            return
        finally:
            await route.aclose()
        voice = self._settings.voice
        if voice and voices and voice.lower() not in voices and not self._settings.reference_audio:
            known = ", ".join(sorted(voices))
            raise ConfigError(f"tts.voice: the server has no voice '{voice}'; use one of {known}")
        self.traits = replace(self.traits, voices=voices)

    def _fields(self, voice: str | None, speed: float) -> dict[str, object]:
        chosen = self._own_voice if voice in (None, self.traits.voice) else {"voice": voice}
        # `stream` alone means raw audio to older servers and events to newer ones. Neither streams off pace.
        pace = {"stream": True, "stream_format": "audio"} if speed == 1 else {"speed": speed}
        return {
            key: value for key, value in {"model": self._settings.model, **chosen, **pace}.items() if value
        }


def _as_data_url(path: Path) -> str:
    clip = read_clip(path, CLIP_RATE)
    if len(clip) > LONGEST_CLIP_S * CLIP_RATE:
        raise ConfigError(f"tts.reference_audio: {path} is over {LONGEST_CLIP_S} s long; cut it to 6 to 12 s")
    return f"data:audio/wav;base64,{base64.b64encode(to_wav(clip, CLIP_RATE)).decode()}"
