"""What every section of the settings is made of."""

from typing import Annotated, Literal, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

Milliseconds = Annotated[float, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0)]


def language_code(name: str) -> str:
    """Without its region: `en-GB` is `en`."""
    return name.strip().lower().replace("_", "-").partition("-")[0]


Language = Annotated[str, AfterValidator(language_code)]


def is_http_address(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0


def _checked_address(url: str | None) -> str | None:
    if url and not is_http_address(url):
        raise ValueError("should be an address such as https://example.com/path")
    return url or None


HttpAddress = Annotated[str | None, AfterValidator(_checked_address)]


def _choices_in(annotation: object) -> set[object]:
    parts = get_args(annotation)
    return set(parts) if get_origin(annotation) is Literal else set().union(*map(_choices_in, parts))


def _in_lower_case(value: object, choices: set[object]) -> object:
    if isinstance(value, list):
        return [_in_lower_case(item, choices) for item in value]
    return value.lower() if isinstance(value, str) and value.lower() in choices else value


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _any_case(cls, value: object, info: ValidationInfo) -> object:
        """Letter case does not matter in one of a fixed set of words."""
        return _in_lower_case(value, _choices_in(cls.model_fields[info.field_name or ""].annotation))
