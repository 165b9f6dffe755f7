"""`POST /v1/realtime/client_secrets`, in OpenAI's shape, with `max_call_s` and `metadata` added."""

import time
from typing import Annotated, Any, Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from antiphon.errors import RequestError
from antiphon_app.server.admission import Admission
from antiphon_app.server.auth.client_secrets import LONGEST_SECRET, Grant, Sealer
from antiphon_app.server.bodies import read_body
from antiphon_app.server.refusals import STARTING
from antiphon_app.startup import Runtime
from antiphon_app.transports.realtime.client_events import Json, read_fields
from antiphon_app.transports.realtime.client_items import Fields
from antiphon_app.transports.realtime.reading import read_json
from antiphon_app.transports.realtime.session_config import describe_preset, read_session


class Expiry(Fields):
    anchor: Literal["created_at"] = "created_at"
    seconds: Annotated[int, Field(ge=1, le=7200)] = 600


class SecretRequest(Fields):
    expires_after: Expiry | None = None
    session: dict[str, Any] | None = None
    max_call_s: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    metadata: dict[str, Any] | None = None


def minting_route(admission: Admission, sealer: Sealer) -> BaseRoute:
    async def mint(request: Request) -> Response:
        if admission.runtime is None:
            return STARTING.response()
        asked = read_fields(SecretRequest, read_json(await read_body(request) or "{}"))
        minted = _mint(asked, admission.runtime, sealer)
        return JSONResponse(minted, headers={"Cache-Control": "no-store"})

    return Route("/v1/realtime/client_secrets", mint, methods=["POST"])


def _mint(asked: SecretRequest, runtime: Runtime, sealer: Sealer) -> Json:
    preset = read_session(asked.session or {}, runtime.settings, runtime.engines)
    expires_at = int(time.time()) + (asked.expires_after or Expiry()).seconds
    secret = sealer.seal(
        Grant(
            expires_at,
            preset.model_dump(mode="json", exclude_unset=True),
            asked.max_call_s,
            asked.metadata or {},
        )
    )
    if len(secret) > LONGEST_SECRET:
        raise RequestError(
            "invalid_value",
            f"A client secret carries its session, and this one would take {len(secret)} of a header's "
            f"{LONGEST_SECRET} characters. Set long instructions on the server, as llm.system_prompt.",
            "session",
        )
    session = describe_preset(preset, runtime.settings, runtime.engines)
    return {"value": secret, "expires_at": expires_at, "session": session}
