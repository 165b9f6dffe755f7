"""The routes. `access.py` says who may use each."""

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import Route, WebSocketRoute

from antiphon.errors import RequestError
from antiphon_app.server.admission import Admission
from antiphon_app.server.auth.access import Access, Guard
from antiphon_app.server.auth.minting import minting_route
from antiphon_app.server.engine_routes import engine_routes
from antiphon_app.server.operator_routes import operator_routes
from antiphon_app.server.refusals import RefusedError, bad_request, refused
from antiphon_app.server.speech.routes import speech_routes
from antiphon_app.server.workers.forwarding import forwarded
from antiphon_app.transports.carriers.routes import carrier_routes
from antiphon_app.transports.realtime.routes import realtime_routes
from antiphon_app.transports.webrtc.routes import WebRtcCalls
from antiphon_app.viewer.routes import viewer_routes
from antiphon_app.web.routes import web_routes


def create_app(admission: Admission) -> Starlette:
    access = Access(admission.settings.server, admission.team.secret if admission.team else None)
    speech = speech_routes(lambda: admission.runtime)
    for route in speech:
        assert isinstance(route, Route | WebSocketRoute)
        # One worker has them all, so that a request can be rejoined and `speech.max_requests` holds.
        route.app = admission.counted(forwarded(route.app, admission.team, lambda _: 0))
    webrtc = WebRtcCalls(admission, access)
    return Starlette(
        middleware=[Middleware(Guard, access, admission.count)],
        exception_handlers={RequestError: bad_request, RefusedError: refused},
        routes=[
            *operator_routes(admission),
            *realtime_routes(admission, access, webrtc.join),
            *webrtc.routes(),
            minting_route(admission, access.sealer),
            *carrier_routes(admission, access.sealer),
            *speech,
            *engine_routes(admission),
            *viewer_routes(admission.settings, access.has_key, lambda: admission.calls > 0),
            *web_routes(),
        ],
    )
