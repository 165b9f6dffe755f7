"""What the three stages have in common."""

import re
from typing import ClassVar, Literal, Self

from pydantic import SecretStr, field_validator, model_validator

from antiphon.engines.registry import PROVIDERS, Provider
from antiphon.settings.section import Seconds, Section, is_http_address

Device = Literal["auto", "cpu", "cuda"]


class EngineSettings(Section):
    """Each stage runs in this process, or on a server."""

    stage: ClassVar[str]
    engine: str = "embedded"
    model: str | None = None
    base_url: str | None = None
    api_key: SecretStr | None = None
    timeout_s: Seconds = 15

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.stage][self.engine]

    @property
    def address(self) -> str:
        return self.base_url or self.provider.default_url or ""

    def check_supported(self) -> None:
        """Raises if these settings ask the engine for something that it cannot do."""

    @field_validator("engine")
    @classmethod
    def _is_registered(cls, engine: str) -> str:
        *names, last = map(repr, PROVIDERS[cls.stage])
        if (engine := engine.lower()) not in PROVIDERS[cls.stage]:
            raise ValueError(f"should be {', '.join(names)} or {last}")
        return engine

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not is_http_address(url := re.sub(r"^ws(?=s?://)", "http", url)):
            raise ValueError("should be an address such as http://127.0.0.1:8000/v1")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if self.provider.default_url and not (self.base_url or self.api_key):
            raise ValueError(f"api_key is needed with engine '{self.engine}'")
        if self.provider.needs_url and not self.address:
            raise ValueError(f"base_url is needed with engine '{self.engine}': http://127.0.0.1:8000/v1, say")
        return self
