"""Every setting, with its type, limits and default. docs/settings.md explains them."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

DEFAULT_PROMPT = (
    "You are a helpful voice assistant. Answer in one or two short spoken sentences, "
    "in plain words, without lists or formatting."
)

Milliseconds = Annotated[int, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class EngineSettings(Section):
    """What the three stages have in common: each is embedded, or behind an OpenAI-style server."""

    engine: Literal["embedded", "openai", "vllm"] = "embedded"
    model: str | None = None
    base_url: str | None = None
    api_key: SecretStr | None = None
    timeout_s: Seconds = 15

    @property
    def is_remote(self) -> bool:
        return self.engine != "embedded"

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("should be an address such as http://127.0.0.1:8000/v1")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if self.is_remote and self.base_url is None:
            raise ValueError(f"base_url is needed with engine '{self.engine}': http://127.0.0.1:8000/v1, say")
        return self


class AsrSettings(EngineSettings):
    language: str = "en"
    hotwords: tuple[str, ...] = ()
    partials: bool | None = None  # unset: only when embedded, since a server may charge for each


class LlmSettings(EngineSettings):
    system_prompt: str = DEFAULT_PROMPT
    temperature: Annotated[float, Field(ge=0, le=2)] = 0
    max_tokens: Annotated[int, Field(ge=1)] = 256
    context_tokens: Annotated[int, Field(ge=256)] = 2048
    extra_body: dict[str, object] = {}

    @model_validator(mode="after")
    def _leaves_room_for_a_prompt(self) -> Self:
        if 2 * self.max_tokens > self.context_tokens:
            raise ValueError("max_tokens should be at most half of context_tokens, to leave room for history")
        return self


class TtsSettings(EngineSettings):
    voice: str | None = None
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    pronunciations: dict[str, str] = {}


class ModelSettings(Section):
    dir: Path | None = None


class Settings(Section):
    asr: AsrSettings = AsrSettings()
    llm: LlmSettings = LlmSettings()
    tts: TtsSettings = TtsSettings()
    models: ModelSettings = ModelSettings()
