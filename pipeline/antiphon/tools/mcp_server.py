"""An MCP server's tools. The server is shared by all calls, and started again if it stops."""

import asyncio
import json
import re
from functools import partial
from typing import Any

import structlog
from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from antiphon.engines.protocols import ToolSpec
from antiphon.errors import ConfigError
from antiphon.settings.tools import McpSettings
from antiphon.tasks import Tasks
from antiphon.tools.mcp_link import Link
from antiphon.tools.toolbox import MAY_HAVE_ACTED, Tool, ToolError

STEADY_S = 10  # a server that stops sooner is started again only when it is needed, so it cannot spin

log = structlog.get_logger()


class McpServer:
    def __init__(self, name: str, settings: McpSettings, start_timeout_s: float) -> None:
        self._name, self._section = name, f"tools.mcp.{name}"
        self._settings = settings
        self._new_link = partial(Link, name, settings, start_timeout_s, self._report_loss)
        self._now = asyncio.get_running_loop().time
        self._leaving = Tasks()
        self._link, self._started_at = self._new_link(), self._now()

    async def tools(self) -> list[Tool]:
        link = self._link
        if not await link.started():
            said = f", and its last words were: {link.last_words}" if link.last_words else ""
            check = "url and api_key" if self._settings.url else "command, args and env"
            raise ConfigError(f"{self._section} did not start ({link.failure}{said}); check its {check}")
        listed = {tool.name: tool for tool in link.tools}
        wanted = listed if self._settings.only is None else dict.fromkeys(self._settings.only)
        if missing := [name for name in wanted if name not in listed]:
            raise ConfigError(
                f"{self._section}.only names '{missing[0]}', but the server's tools are: {', '.join(listed)}"
            )
        return [Tool(_spec(listed[name]), partial(self._call, name), self._section) for name in wanted]

    async def aclose(self) -> None:
        self._leaving.spawn(self._link.aclose())
        await self._leaving.join()

    async def _call(self, tool: str, arguments: dict[str, Any], may_retry: bool = True) -> str:
        if self._link.has_ended:
            self._restart()
        link = self._link
        if not (client := await link.started()):
            log.warning("an MCP server did not start again", server=self._name, reason=link.failure)
            raise ToolError(f"{tool} is not available at the moment, so it did not run.")
        try:
            result = await client.call_tool(tool, arguments)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            link.lose()
            if may_retry and isinstance(error, SessionNotFoundError):  # it was turned away, so it did not run
                return await self._call(tool, arguments, may_retry=False)
            raise ToolError(f"the connection to {tool} was lost. {MAY_HAVE_ACTED}") from None
        except MCPError as error:
            raise ToolError(f"{tool} failed: {error}") from None
        if result.is_error:
            raise ToolError(_as_text(result) or f"{tool} failed.")
        return _as_text(result)

    def _report_loss(self) -> None:
        log.warning("an MCP server stopped, and will be started again", server=self._name)
        if self._now() - self._started_at > STEADY_S:
            self._restart()

    def _restart(self) -> None:
        self._leaving.spawn(self._link.aclose())
        self._link, self._started_at = self._new_link(), self._now()


def _spec(tool: types.Tool) -> ToolSpec:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:64]  # MCP allows names that chat servers refuse
    return ToolSpec(name, tool.description or tool.title or "", {"properties": {}} | tool.input_schema)


def _as_text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_block_as_text, result.content))


def _block_as_text(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out]"
