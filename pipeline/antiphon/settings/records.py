"""What is written down: traces, the budget that they are held against, and the log."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from antiphon.settings.section import HttpAddress, Milliseconds, Section


class TraceSettings(Section):
    dir: Path = Path("traces")
    text: bool = True
    record: bool = False
    file_mb: Annotated[float, Field(gt=0)] = 50
    max_mb: Annotated[float, Field(gt=0)] | None = None
    keep_days: Annotated[float, Field(ge=2)] | Literal["forever"] = 30.0  # no live file is that old
    otlp_endpoint: HttpAddress = None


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
