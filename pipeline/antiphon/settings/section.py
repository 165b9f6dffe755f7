"""What every section of the settings is made of."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Milliseconds = Annotated[float, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0)]


def language_code(name: str) -> str:
    """Without its region: `en-GB` is `en`."""
    return name.strip().lower().replace("_", "-").partition("-")[0]


Language = Annotated[str, AfterValidator(language_code)]


def is_http_address(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
