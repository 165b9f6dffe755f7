"""One life of an MCP server, from its start until it stops or is stopped."""

import asyncio
from collections.abc import Callable

import structlog
from mcp import Client
from mcp.types import Tool as Listed

from antiphon.settings.tools import McpSettings
from antiphon.tools.mcp_transport import open_transport

log = structlog.get_logger()


class Link:
    """A task of its own holds the connection: the package cancels the task that opened a failing one."""

    def __init__(
        self, name: str, settings: McpSettings, start_timeout_s: float, on_loss: Callable[[], None]
    ) -> None:
        self.client: Client | None = None  # while the server is up
        self.tools: list[Listed] = []
        self.failure = "it closed the connection"
        self.last_words = ""  # on its standard error
        self._name = name
        self._on_loss = on_loss
        self._settled, self._ending = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._hold(settings, start_timeout_s))
        self._task.add_done_callback(lambda _: self._settled.set())

    @property
    def has_ended(self) -> bool:
        return self._ending.is_set() or self._task.done()

    async def started(self) -> Client | None:
        await self._settled.wait()
        return self.client

    def lose(self) -> None:
        client, self.client = self.client, None
        self._ending.set()
        if client:
            self._on_loss()

    async def aclose(self) -> None:
        """Returns once the child has gone."""
        if not (self.has_ended or self._settled.is_set()):
            self._task.cancel()  # only while it starts: that would cut the package's own shutdown short
        self.client = None
        self._ending.set()
        await asyncio.wait([self._task])

    async def _hold(self, settings: McpSettings, start_timeout_s: float) -> None:
        transport = open_transport(settings, self._hear, self.lose)
        try:
            async with (
                asyncio.timeout(start_timeout_s) as limit,
                # Only a result's text is used, and the first check would stall the calls with an import.
                Client(transport, validate_tool_results=False) as client,
            ):
                self.tools = await _list_tools(client)
                limit.reschedule(None)
                self.client = None if self.has_ended else client
                self._settled.set()
                await self._ending.wait()
        except TimeoutError:
            self.failure = f"it did not answer in {start_timeout_s:g} s, which is tools.start_timeout_s"
        except Exception as error:
            self.failure = _reason(error)
        finally:
            self.lose()

    def _hear(self, line: str) -> None:
        self.last_words = line
        log.debug("an MCP server wrote", server=self._name, line=line)


async def _list_tools(client: Client) -> list[Listed]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
