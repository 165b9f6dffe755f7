"""Opens the recogniser that the settings name. Only the chosen adapter is imported."""

from contextlib import aclosing

from antiphon.engines.protocols import Asr
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.settings import DEFAULT_ASR, AsrSettings


async def open_asr(settings: AsrSettings, resources: Resources) -> Opened[Asr]:
    if settings.is_remote:
        from antiphon.engines.remote.asr import RemoteAsr

        remote = await resources.stack.enter_async_context(aclosing(RemoteAsr(settings)))
        return Opened(remote, settings.model, "remote")
    from antiphon.engines.asr.whisper.engine import WhisperAsr
    from antiphon.engines.asr.whisper.fetch import fetch_whisper

    asr = await in_thread(
        lambda: WhisperAsr(fetch_whisper(settings, resources.store), settings, resources.scheduler)
    )
    return Opened(asr, settings.model or DEFAULT_ASR, asr.device)
