"""Every setting, with its type, limits and default. docs/settings.md explains them."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

DEFAULT_ASR = "openai/whisper-base"
DEFAULT_LLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_VOICE = "en_US-ljspeech-medium"
DEFAULT_TURN_MODEL = "pipecat-ai/smart-turn-v3"
DEFAULT_PROMPT = (
    "You are a helpful voice assistant. Answer in one or two short spoken sentences, "
    "in plain words, without lists or formatting."
)

Milliseconds = Annotated[float, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0)]


def _is_http_address(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0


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
        if not _is_http_address(url):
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

    @field_validator("language")
    @classmethod
    def _without_region(cls, language: str) -> str:
        return language.lower().replace("_", "-").partition("-")[0]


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


class WordSettings(Section):
    """Each list that is given replaces the language's own."""

    acknowledgements: tuple[str, ...] | None = None
    answers: tuple[str, ...] | None = None
    stop: tuple[str, ...] | None = None
    unfinished: tuple[str, ...] | None = None
    introductions: tuple[str, ...] | None = None
    greetings: tuple[str, ...] | None = None
    digits: tuple[str, ...] | None = None


class TurnSettings(Section):
    model: str | None = None
    eagerness: Annotated[float, Field(ge=0, le=1)] = 0.5
    min_wait_ms: Annotated[int, Field(ge=100)] = 250
    max_wait_ms: Annotated[int, Field(ge=100)] = 2800
    max_length_s: Annotated[float, Field(ge=1)] = 120
    speculate: bool = True
    echo_guard: bool = True
    reprompt: str = ""
    words: dict[str, WordSettings] = {}

    @model_validator(mode="after")
    def _floor_is_below_ceiling(self) -> Self:
        if self.min_wait_ms > self.max_wait_ms:
            raise ValueError("min_wait_ms should be at most max_wait_ms")
        return self


class TraceSettings(Section):
    dir: Path = Path("traces")
    text: bool = True
    record: bool = False
    file_mb: Annotated[float, Field(gt=0)] = 50
    keep_days: Annotated[float, Field(ge=2)] | Literal["forever"] = 30.0  # no live file is that old
    otlp_endpoint: str | None = None

    @field_validator("otlp_endpoint")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url and not _is_http_address(url):
            raise ValueError("should be an address such as http://127.0.0.1:4318")
        return url or None


class BudgetSettings(Section):
    endpoint_ms: Milliseconds = 300
    queue_ms: Milliseconds = 50
    asr_ms: Milliseconds = 150
    first_text_ms: Milliseconds = 250
    tts_ms: Milliseconds = 180
    network_ms: Milliseconds = 100
    playout_ms: Milliseconds = 100


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8765
    max_calls: Annotated[int, Field(ge=1)] | None = None
    api_key: SecretStr | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None  # unset: the key is in the certificate's file

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("tls_key needs its certificate; give --tls-cert too")
        return self


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["console", "json"] = "console"
    text: bool = False


class ModelSettings(Section):
    dir: Path | None = None


class Settings(Section):
    asr: AsrSettings = AsrSettings()
    llm: LlmSettings = LlmSettings()
    tts: TtsSettings = TtsSettings()
    turn: TurnSettings = TurnSettings()
    traces: TraceSettings = TraceSettings()
    budget: BudgetSettings = BudgetSettings()
    server: ServerSettings = ServerSettings()
    log: LogSettings = LogSettings()
    models: ModelSettings = ModelSettings()
