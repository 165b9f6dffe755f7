"""Opens the voice that the settings name. Only the chosen adapter is imported."""

from contextlib import aclosing
from pathlib import Path

from antiphon.engines.opening import Opened, Resources, aside
from antiphon.engines.protocols import Tts
from antiphon.engines.store import ModelStore
from antiphon.settings import DEFAULT_VOICE, TtsSettings


def fetch_tts(settings: TtsSettings, store: ModelStore) -> Path:
    from antiphon.engines.tts.piper import fetch_voice

    return fetch_voice(settings, store)


async def open_tts(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    if settings.is_remote:
        from antiphon.engines.tts.remote import RemoteTts

        remote = await resources.stack.enter_async_context(aclosing(RemoteTts(settings)))
        return Opened(remote, settings.model, "remote")
    from antiphon.engines.tts.piper import PiperTts

    tts = await aside(lambda: PiperTts(fetch_tts(settings, resources.store), settings, resources.scheduler))
    return Opened(tts, settings.voice or DEFAULT_VOICE, "cpu")
