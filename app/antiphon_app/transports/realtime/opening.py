"""The terms on which a Realtime call opens, which follow from its key or client secret."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from starlette.requests import HTTPConnection

from antiphon_app.server.auth.access import Access
from antiphon_app.startup import Runtime
from antiphon_app.transports.realtime.client_events import SessionFields
from antiphon_app.transports.realtime.session_config import read_session


@dataclass(frozen=True)
class Opening:
    metadata: Mapping[str, Any]
    preset: SessionFields | None = None
    max_call_s: float | None = None

    @classmethod
    def of(cls, connection: HTTPConnection, access: Access, runtime: Runtime) -> Self:
        if grant := access.grant(connection):
            # Read again here, since the gateway that minted it may have other voices or tools.
            return cls(
                grant.metadata,
                read_session(grant.session, runtime.settings, runtime.engines),
                grant.max_call_s,
            )
        # Without a secret the caller holds the key, or there is none, so what it says of itself stands.
        return cls({name: value for name, value in connection.query_params.items() if name != "model"})
