"""Opens the voice that the settings name. Only the chosen adapter is imported."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from antiphon.engines.protocols import Tts
from antiphon.engines.runtime.opening import Opened, Resources
from antiphon.engines.runtime.store import ModelStore
from antiphon.errors import ConfigError
from antiphon.settings import TtsSettings

Fetch = Callable[[TtsSettings, ModelStore], Path]
Open = Callable[[TtsSettings, Resources], Awaitable[Opened[Tts]]]


def fetch_tts(settings: TtsSettings, store: ModelStore) -> Path:
    fetch, _ = _in_process(settings)
    return fetch(settings, store)


async def open_tts(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    if settings.is_remote:
        remote = await resources.stack.enter_async_context(connect_tts(settings))
        return Opened(remote, settings.model, "remote")
    _, open_engine = _in_process(settings)
    return await open_engine(settings, resources)


@asynccontextmanager
async def connect_tts(settings: TtsSettings) -> AsyncIterator[Tts]:
    """The voice of a server, which need not be up yet."""
    from antiphon.engines.remote.omni import OmniTts
    from antiphon.engines.remote.tts import RemoteTts

    async with aclosing(OmniTts(settings) if settings.engine == "vllm" else RemoteTts(settings)) as tts:
        if isinstance(tts, OmniTts):
            await tts.list_voices()
        yield tts


def _in_process(settings: TtsSettings) -> tuple[Fetch, Open]:
    if settings.engine in ("embedded", "sherpa") and settings.device == "cuda":
        raise ConfigError(
            f"tts.device is cuda, but the {settings.engine} voice runs on the CPU only; "
            "set tts.engine=kokoro, or tts.device=cpu"
        )
    if settings.engine in ("embedded", "sherpa", "kokoro") and settings.reference_audio:
        raise ConfigError(
            "tts.reference_audio: this voice cannot clone; set tts.engine to xtts, spark or vllm"
        )
    match settings.engine:
        case "kokoro":
            from antiphon.engines.tts.kokoro.engine import fetch_kokoro, open_kokoro

            return fetch_kokoro, open_kokoro
        case "sherpa":
            from antiphon.engines.tts.sherpa.engine import fetch_sherpa, open_sherpa

            return fetch_sherpa, open_sherpa
        case "xtts":
            from antiphon.engines.tts.xtts.engine import fetch_xtts, open_xtts

            return fetch_xtts, open_xtts
        case "spark":
            from antiphon.engines.tts.spark.engine import fetch_spark, open_spark

            return fetch_spark, open_spark
    from antiphon.engines.tts.piper.engine import fetch_voice, open_piper

    return fetch_voice, open_piper
