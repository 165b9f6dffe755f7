"""Opens the voice that the settings name. Only the chosen adapter is imported."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path

from antiphon.engines.opening import Opened, Resources
from antiphon.engines.protocols import Tts
from antiphon.engines.store import ModelStore
from antiphon.settings import TtsSettings

Fetch = Callable[[TtsSettings, ModelStore], Path]
Open = Callable[[TtsSettings, Resources], Awaitable[Opened[Tts]]]


def fetch_tts(settings: TtsSettings, store: ModelStore) -> Path:
    fetch, _ = _in_process(settings)
    return fetch(settings, store)


async def open_tts(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    if settings.is_remote:
        from antiphon.engines.tts.remote import RemoteTts

        remote = await resources.stack.enter_async_context(aclosing(RemoteTts(settings)))
        return Opened(remote, settings.model, "remote")
    _, open_engine = _in_process(settings)
    return await open_engine(settings, resources)


def _in_process(settings: TtsSettings) -> tuple[Fetch, Open]:
    match settings.engine:
        case "xtts":
            from antiphon.engines.tts.xtts import fetch_xtts, open_xtts

            return fetch_xtts, open_xtts
        case "spark":
            from antiphon.engines.tts.spark import fetch_spark, open_spark

            return fetch_spark, open_spark
    from antiphon.engines.tts.piper import fetch_voice, open_piper

    return fetch_voice, open_piper
