"""The server."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from antiphon.settings.section import Section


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
