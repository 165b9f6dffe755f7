"""Gathers the tools, and finds out whether the language model can call them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from antiphon.engines.protocols import ToolSpec
from antiphon.engines.remote.http import RefusalError
from antiphon.engines.resilience.resilient import ResilientLlm
from antiphon.errors import ConfigError, ContextOverflowError, DeadlineError
from antiphon.messages import Message
from antiphon.settings import LlmSettings, ToolSettings
from antiphon.tools.toolbox import Tool, Toolbox

CANNOT_CALL = (
    "this language model cannot call tools; use one that can, such as the default, "
    "or that of --config ollama or --config vllm"
)
SERVER_FIX = (
    "start vLLM with --enable-auto-tool-choice --tool-call-parser hermes, start llama-server with --jinja, "
    "or choose a model that takes tools"
)


@asynccontextmanager
async def open_tools(settings: ToolSettings, own: Sequence[Tool] = ()) -> AsyncIterator[Toolbox]:
    """The MCP servers start side by side, and have all gone by the time this is left."""
    async with AsyncExitStack() as stack:
        tools = list(own)
        if settings.mcp:
            try:
                from antiphon.tools.mcp_server import McpServer
            except ImportError:
                raise ConfigError(
                    "tools.mcp needs the MCP package; in the clone, run pip install '.[mcp]'"
                ) from None
            servers = [
                McpServer(name, given, settings.start_timeout_s) for name, given in settings.mcp.items()
            ]
            stack.push_async_callback(lambda: asyncio.gather(*(server.aclose() for server in servers)))
            for server in servers:
                tools += await server.tools()
        yield Toolbox(tools, settings)


async def try_tools(llm: ResilientLlm, settings: LlmSettings, tools: Sequence[ToolSpec]) -> str | None:
    """Why a server refuses `tools`, if it does. One request tells, and puts them in the prefix cache."""
    system = [Message("system", settings.system_prompt)] if settings.system_prompt else []
    try:
        await llm.prefill(system, tools)  # which has no deadline
        async with aclosing(llm.stream([*system, Message("user", "Hi")], tools)) as stream:
            await anext(stream, None)
    except ContextOverflowError:
        raise ConfigError(
            f"the {len(tools)} tools do not fit the language model's prompt; raise llm.context_tokens, "
            "or offer fewer with tools.mcp.NAME.only"
        ) from None
    except DeadlineError:
        return None  # a refusal comes at once, whereas a server on a CPU may be slow to read them all
    except RefusalError as error:
        if "tool" not in error.body.lower():
            raise
        return f"{str(error).rpartition('; ')[0]}; {SERVER_FIX}"
    return None
