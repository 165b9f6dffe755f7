"""What is written down: traces, the budget that they are held against, and the log."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from antiphon.settings.section import Milliseconds, Section, is_http_address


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
        if url and not is_http_address(url):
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


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["console", "json"] = "console"
    text: bool = False
