"""What the three stages have in common."""

from typing import Literal, Self

from pydantic import SecretStr, field_validator, model_validator

from antiphon.settings.section import Seconds, Section, is_http_address

Engine = Literal["embedded", "openai", "vllm"]
Device = Literal["auto", "cpu", "cuda"]


class EngineSettings(Section):
    """Each stage runs in this process, or behind an OpenAI-style server."""

    engine: str = "embedded"
    model: str | None = None
    base_url: str | None = None
    api_key: SecretStr | None = None
    timeout_s: Seconds = 15

    @property
    def is_remote(self) -> bool:
        return self.engine in ("openai", "vllm")

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not is_http_address(url):
            raise ValueError("should be an address such as http://127.0.0.1:8000/v1")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if self.is_remote and self.base_url is None:
            raise ValueError(f"base_url is needed with engine '{self.engine}': http://127.0.0.1:8000/v1, say")
        return self
