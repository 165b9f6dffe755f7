"""Opens the language model that the settings name. Only the chosen adapter is imported."""

from contextlib import aclosing

from antiphon.engines.protocols import Llm
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.settings import DEFAULT_LLM, LlmSettings


async def open_llm(settings: LlmSettings, resources: Resources) -> Opened[Llm]:
    if settings.is_remote:
        from antiphon.engines.remote.llm import RemoteLlm

        remote = await resources.stack.enter_async_context(aclosing(RemoteLlm(settings)))
        return Opened(remote, settings.model, "remote")
    from antiphon.engines.llm.embedded.engine import EmbeddedLlm
    from antiphon.engines.llm.embedded.fetch import fetch_llm

    llm = await in_thread(
        lambda: EmbeddedLlm(fetch_llm(settings, resources.store), settings, resources.scheduler)
    )
    return Opened(llm, settings.model or DEFAULT_LLM, "cpu")
