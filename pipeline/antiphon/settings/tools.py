"""The tools that the server runs itself."""

from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from antiphon.settings.section import Seconds, Section, is_http_address

Builtin = Literal["end_call", "timers", "repeat", "speed"]


class McpSettings(Section):
    """An MCP server: a program to start, or an address to call."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, SecretStr] = {}
    url: str | None = None
    api_key: SecretStr | None = None
    only: tuple[str, ...] | None = None  # unset: all of its tools

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None and not is_http_address(url):
            raise ValueError("should be an address such as http://127.0.0.1:8000/mcp")
        return url

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either command, to start a server, or url, to call one")
        if self.url and (self.args or self.env):
            raise ValueError("has a url, so it takes neither args nor env")
        if self.command and self.api_key:
            raise ValueError("has a command, so it takes its keys in env, not api_key")
        return self


class ToolSettings(Section):
    timeout_s: Seconds = 30
    start_timeout_s: Seconds = 60  # npx and uvx download a server the first time
    max_result_chars: Annotated[int, Field(ge=200)] = 2000
    builtin: tuple[Builtin, ...] | None = None  # unset: all in `antiphon talk`, and none elsewhere
    mcp: dict[str, McpSettings] = {}
