"""Opens the language model that the settings name. Only the chosen adapter is imported."""

from contextlib import aclosing

from antiphon.engines.opening import Opened, Resources, aside
from antiphon.engines.protocols import Llm
from antiphon.settings import DEFAULT_LLM, LlmSettings


async def open_llm(settings: LlmSettings, resources: Resources) -> Opened[Llm]:
    if settings.is_remote:
        from antiphon.engines.llm.remote import RemoteLlm

        remote = await resources.stack.enter_async_context(aclosing(RemoteLlm(settings)))
        return Opened(remote, settings.model, "remote")
    from antiphon.engines.llm.embedded import EmbeddedLlm
    from antiphon.engines.llm.fetch import fetch_llm

    llm = await aside(
        lambda: EmbeddedLlm(fetch_llm(settings, resources.store), settings, resources.scheduler)
    )
    return Opened(llm, settings.model or DEFAULT_LLM, "cpu")
