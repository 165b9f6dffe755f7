"""The server."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from antiphon.settings.section import HttpAddress, Section

_NAME = r"([\w.*-]+|\[[\da-f:.]+\])"
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8765
    public_url: HttpAddress = None
    max_calls: Annotated[int, Field(ge=1)] | None = None
    admit_by_load: bool = True
    workers: Annotated[int, Field(ge=1, le=256)] | None = None
    api_key: SecretStr | None = None
    allow_no_key: bool = False
    allowed_origins: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    max_call_s: Annotated[float, Field(ge=0)] = 4 * 3600  # 0: no limit
    max_idle_s: Annotated[float, Field(ge=0)] = 900  # 0: no limit
    drain_s: Annotated[float, Field(ge=0)] = 1  # so that, unless told otherwise, any signal stops it in 2 s
    tls_cert: Path | None = None
    tls_key: Path | None = None  # unset: the key is in the certificate's file

    @field_validator("api_key")
    @classmethod
    def _trimmed(cls, key: SecretStr | None) -> SecretStr | None:
        """A key that was read from a file ends in a line break, which no header can carry."""
        text = key.get_secret_value().strip() if key else ""
        return SecretStr(text) if text else None

    @field_validator("allowed_origins")
    @classmethod
    def _as_browsers_send_them(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        origins = tuple(_DEFAULT_PORT.sub(r"\1\2", origin.lower().rstrip("/")) for origin in given)
        if not all(re.fullmatch(rf"\*|null|[a-z][\w+.-]*://{_NAME}(:(\d+|\*))?", o) for o in origins):
            raise ValueError("should list origins such as https://example.com, with a scheme and no path")
        return origins

    @field_validator("allowed_hosts")
    @classmethod
    def _bare_names(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        hosts = tuple(host.lower() for host in given)
        if not all(re.fullmatch(_NAME, host) for host in hosts):
            raise ValueError("should list names such as voice.example.com, with no scheme or port")
        return hosts

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("tls_key needs its certificate; give --tls-cert too")
        return self
