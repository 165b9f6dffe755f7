"""The way to an MCP server: a child's standard streams, or Streamable HTTP."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from yarl import URL

from antiphon.engines.remote.http import proxy_for
from antiphon.errors import ConfigError
from antiphon.settings.tools import McpSettings

VARIABLE = re.compile(r"\$\{(\w+)\}")
LONGEST_LINE = 1000
LAST_LINE_S = 0.5  # the pipe stays open for longer if the child has left children of its own

# Without a handler, the package's tracebacks would go to the terminal ahead of our one line.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@asynccontextmanager
async def open_transport(
    settings: McpSettings, on_stderr: Callable[[str], None], on_end: Callable[[], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """The package finds that a server has gone only at the next request, so messages pass through a watch."""
    async with AsyncExitStack() as stack:
        if settings.url:
            http = await stack.enter_async_context(_http_client(settings.url, settings))
            transport = streamable_http_client(settings.url, http_client=http)
        else:
            transport = stdio_client(
                _program(settings), await stack.enter_async_context(_lines_to(on_stderr))
            )
        incoming, outgoing = await stack.enter_async_context(transport)
        relay, relayed = anyio.create_memory_object_stream[SessionMessage | Exception]()

        async def watch() -> None:
            with relay, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                async for message in incoming:
                    if isinstance(message, Exception):
                        on_stderr("something that is not MCP")
                    await relay.send(message)
            on_end()

        stack.callback(asyncio.create_task(watch()).cancel)
        yield relayed, outgoing


def _http_client(url: str, settings: McpSettings) -> httpx2.AsyncClient:
    key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
    if not (key.isascii() and key.isprintable()):
        raise ConfigError("its api_key has characters that HTTP cannot carry")
    return httpx2.AsyncClient(
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=None,  # starting and calling have their own
        transport=httpx2.AsyncHTTPTransport(proxy=proxy_for(URL(url))),
    )


def _program(settings: McpSettings) -> StdioServerParameters:
    def look_up(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise ConfigError(f"its env names {variable[0]}, which is not set")
        return os.environ[variable[1]]

    env = {name: VARIABLE.sub(look_up, value.get_secret_value()) for name, value in settings.env.items()}
    return StdioServerParameters(command=settings.command or "", args=list(settings.args), env=env)


@asynccontextmanager
async def _lines_to(receive: Callable[[str], None]) -> AsyncIterator[TextIO]:
    """A child that shared our standard error would write over the terminal's view, and into a JSON log."""
    ours, theirs = os.pipe()

    def read() -> None:
        with os.fdopen(ours, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(LONGEST_LINE):
                if line.strip():
                    receive(line.strip())

    reader = threading.Thread(target=read, name="antiphon-mcp-stderr", daemon=True)
    reader.start()
    try:
        with os.fdopen(theirs, "w") as pipe:
            yield pipe
    finally:
        await asyncio.to_thread(reader.join, LAST_LINE_S)
