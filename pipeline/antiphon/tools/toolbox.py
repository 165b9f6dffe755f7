"""The server's own tools, by name."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import structlog

from antiphon.engines.protocols import ToolSpec
from antiphon.errors import AntiphonError, ConfigError
from antiphon.messages import ToolCall
from antiphon.settings import ToolSettings

CUT = " [The rest was left out because it is too long.]"
MAY_HAVE_ACTED = "It may or may not have taken effect."

log = structlog.get_logger()


class ToolError(AntiphonError):
    """A foreseen failure. Its message is for the model, and may quote the caller."""


@dataclass(frozen=True)
class Filler:
    """Said if a tool is still running after a while."""

    text: str
    after_s: float


@dataclass(frozen=True, eq=False)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any]], Awaitable[str]]
    origin: str  # where its author would look for it
    function: Callable[..., object] | None = None  # that it was made from
    filler: Filler | None = None


class Toolbox:
    def __init__(self, tools: Iterable[Tool] = (), settings: ToolSettings | None = None) -> None:
        self._settings = settings or ToolSettings()
        self._tools: dict[str, Tool] = {}
        for tool in tools:
            if other := self._tools.get(tool.spec.name):
                raise ConfigError(
                    f"two tools are named '{tool.spec.name}', from {other.origin} and {tool.origin}; "
                    "rename a function, or leave one out with tools.mcp.NAME.only"
                )
            self._tools[tool.spec.name] = tool
        self.specs: Sequence[ToolSpec] = tuple(tool.spec for tool in self._tools.values())

    @property
    def tools(self) -> list[Tool]:
        return list(self._tools.values())

    def with_only(self, tools: Iterable[Tool]) -> "Toolbox":
        return Toolbox(tools, self._settings)

    def with_stand_ins(self, stand_ins: Iterable[Tool]) -> "Toolbox":
        """Each runs in place of the tool of its name, which the model sees as it was."""
        runs = {tool.spec.name: tool.run for tool in stand_ins}
        if unknown := sorted(runs.keys() - self._tools.keys()):
            names = ", ".join(self._tools) or "none"
            raise ConfigError(f"there is no tool named {unknown[0]} to replace; the tools are {names}")
        return self.with_only(
            replace(tool, run=runs.get(name, tool.run)) for name, tool in self._tools.items()
        )

    def filler_of(self, name: str) -> Filler | None:
        return self._tools[name].filler if name in self._tools else None

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    async def run(self, call: ToolCall) -> str:
        """The result, for the model to read. A failure of any kind is a result too."""
        try:
            result = await self._attempt(call)
        except ToolError as error:
            result = f"Error: {error}"
        longest = self._settings.max_result_chars
        result = result if len(result) <= longest else result[: longest - len(CUT)] + CUT
        return result.encode(errors="replace").decode() or "Done."

    async def _attempt(self, call: ToolCall) -> str:
        if call.name not in self._tools:
            known = f" The tools are: {', '.join(self._tools)}." if self._tools else ""
            raise ToolError(f"there is no tool named {call.name}.{known}")
        arguments, timeout_s = _arguments(call), self._settings.timeout_s
        try:
            async with asyncio.timeout(timeout_s) as limit:
                return await self._tools[call.name].run(arguments)
        except ToolError:
            raise
        except Exception as error:
            if limit.expired():
                log.warning("a tool timed out; speed it up, or raise tools.timeout_s", tool=call.name)
                raise ToolError(f"{call.name} timed out after {timeout_s:g} s. {MAY_HAVE_ACTED}") from None
            log.error("a tool failed", tool=call.name, exc_info=error)
            raise ToolError(f"{call.name} failed with {type(error).__name__}: {error}") from None


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()  # Python reads more than JSON
    except (ValueError, RecursionError):
        raise ToolError(f"the arguments for {call.name} were not valid JSON, so it did not run.") from None
    if not isinstance(arguments, dict | None):
        raise ToolError(f"the arguments for {call.name} were not a JSON object, so it did not run.")
    return arguments or {}
