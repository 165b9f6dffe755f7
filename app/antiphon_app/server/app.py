"""The routes. `access.py` says who may use each."""

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.errors import RequestError
from antiphon_app.server.admission import Admission
from antiphon_app.server.auth.access import Access, Guard
from antiphon_app.server.auth.client_secrets import Grant
from antiphon_app.server.auth.minting import minting_route
from antiphon_app.server.call_runner import run_call
from antiphon_app.server.engine_routes import engine_routes
from antiphon_app.server.operator_routes import operator_routes
from antiphon_app.server.refusals import RefusedError, bad_request, refused
from antiphon_app.server.speech.routes import speech_routes
from antiphon_app.server.workers.forwarding import forwarded
from antiphon_app.transports.realtime.client_events import SessionFields
from antiphon_app.transports.realtime.session_config import read_session
from antiphon_app.transports.realtime.transport import RealtimeTransport
from antiphon_app.viewer.routes import viewer_routes
from antiphon_app.web.routes import web_routes


def create_app(admission: Admission) -> Starlette:
    access = Access(admission.settings.server, admission.team.secret if admission.team else None)
    speech = speech_routes(lambda: admission.runtime)
    for route in speech:
        assert isinstance(route, Route | WebSocketRoute)
        # One worker has them all, so that a request can be rejoined and `speech.max_requests` holds.
        route.app = admission.counted(forwarded(route.app, admission.team, lambda _: 0))
    return Starlette(
        middleware=[Middleware(Guard, access, admission.count)],
        exception_handlers={RequestError: bad_request, RefusedError: refused},
        routes=[
            *operator_routes(admission),
            *_call_routes(admission, access),
            *speech,
            *engine_routes(admission),
            *viewer_routes(admission.settings, access.has_key),
            *web_routes(),
        ],
    )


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
        with admission.slot() as runtime:
            transport = RealtimeTransport(socket, admission, preset_of(grant := access.grant(socket)))
            # Without a secret the caller holds the key, or there is none, so what it says of itself stands.
            asked = {name: value for name, value in socket.query_params.items() if name != "model"}
            session = runtime.new_session(transport, grant.metadata if grant else asked)
            await run_call(session, transport, admission, grant.max_call_s if grant else None)

    return [
        WebSocketRoute("/v1/realtime", realtime),
        Route("/v1/realtime", precheck, methods=["GET", "OPTIONS"]),
        minting_route(admission, access.sealer),
    ]
