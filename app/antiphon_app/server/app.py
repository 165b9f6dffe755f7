"""The routes. `access.py` says who may use each."""

import asyncio

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.errors import RequestError
from antiphon_app.exports.prometheus import CONTENT_TYPE, Scrape
from antiphon_app.server.admission import Admission
from antiphon_app.server.auth.access import Access, Guard
from antiphon_app.server.auth.client_secrets import Grant
from antiphon_app.server.auth.minting import minting_route
from antiphon_app.server.call_runner import run_call
from antiphon_app.server.engine_routes import engine_routes
from antiphon_app.server.refusals import bad_request
from antiphon_app.server.speech.routes import speech_routes
from antiphon_app.transports.realtime.client_events import SessionFields
from antiphon_app.transports.realtime.session_config import read_session
from antiphon_app.transports.realtime.transport import RealtimeTransport
from antiphon_app.viewer.routes import viewer_routes
from antiphon_app.web.routes import web_routes


def create_app(admission: Admission) -> Starlette:
    access = Access(admission.settings.server)
    speech = speech_routes(lambda: admission.runtime)
    for route in speech:
        assert isinstance(route, Route | WebSocketRoute)
        route.app = admission.counted(route.app)
    return Starlette(
        middleware=[Middleware(Guard, access, admission.count)],
        exception_handlers={RequestError: bad_request},
        routes=[
            *_operator_routes(admission),
            *_call_routes(admission, access),
            *speech,
            *engine_routes(admission),
            *viewer_routes(admission.settings, access.has_key),
            *web_routes(),
        ],
    )


def _operator_routes(admission: Admission) -> list[BaseRoute]:
    async def healthz(_: Request) -> Response:
        trouble = admission.trouble
        return PlainTextResponse(trouble, 503) if trouble else PlainTextResponse("ok")

    async def readyz(_: Request) -> Response:
        """A full server is still ready: taking it out of service would only move the crowd."""
        if unready := admission.unready():
            return PlainTextResponse(unready.reason.removeprefix("server_"), 503)
        return PlainTextResponse("ready")

    async def metrics(_: Request) -> Response:
        scrape = Scrape(
            admission.runtime.metrics if admission.runtime else None,
            admission.calls,
            admission.max_calls,
            admission.refusals,
            admission.limits_reached,
            is_draining=admission.is_draining,
            is_healthy=not admission.trouble,
            tasks=len(asyncio.all_tasks()),
        )
        return Response(await run_in_threadpool(scrape.as_text), media_type=CONTENT_TYPE)

    return [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]


def _call_routes(admission: Admission, access: Access) -> list[BaseRoute]:
    def preset_of(grant: Grant | None) -> SessionFields | None:
        """Read again here, since the gateway that minted it may have other voices or tools."""
        runtime = admission.runtime
        return read_session(grant.session, runtime.settings, runtime.engines) if grant and runtime else None

    async def precheck(request: Request) -> Response:
        """A browser cannot read why its handshake was refused, so it asks here."""
        if refusal := admission.refusal():
            return refusal.response()
        preset_of(access.grant(request))
        return Response(status_code=204)

    async def realtime(socket: WebSocket) -> None:
        if refusal := admission.refusal():
            admission.count(refusal)
            await socket.send_denial_response(refusal.response())
            return
        assert admission.runtime
        transport = RealtimeTransport(socket, admission, preset_of(grant := access.grant(socket)))
        # Without a secret the caller holds the key, or there is none, so what it says of itself stands.
        asked = {name: value for name, value in socket.query_params.items() if name != "model"}
        session = admission.runtime.new_session(transport, grant.metadata if grant else asked)
        await run_call(session, transport, admission, grant.max_call_s if grant else None)

    return [
        WebSocketRoute("/v1/realtime", realtime),
        Route("/v1/realtime", precheck, methods=["GET", "OPTIONS"]),
        minting_route(admission, access.sealer),
    ]
