"""`/v1/realtime`: a call over a WebSocket, or a sideband to one over WebRTC."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon_app.server.admission import Admission
from antiphon_app.server.auth.access import Access
from antiphon_app.server.call_runner import run_call
from antiphon_app.server.workers.forwarding import forwarded
from antiphon_app.transports.realtime.opening import Opening
from antiphon_app.transports.realtime.transport import RealtimeTransport
from antiphon_app.transports.webrtc.routes import worker_with_call


def realtime_routes(
    admission: Admission, access: Access, join: Callable[[WebSocket], Awaitable[None]]
) -> list[BaseRoute]:
    async def precheck(request: Request) -> Response:
        """A browser cannot read why its handshake was refused, so it asks here."""
        if refusal := admission.refusal():
            return refusal.response()
        assert admission.runtime
        Opening.of(request, access, admission.runtime)
        return Response(status_code=204)

    async def realtime(socket: WebSocket) -> None:
        if socket.query_params.get("call_id", "").startswith("rtc_"):  # any other is the program's metadata
            await join(socket)
            return
        with admission.slot() as runtime:
            opening = Opening.of(socket, access, runtime)
            transport = RealtimeTransport(socket, admission, opening.preset)
            await run_call(
                runtime.new_session(transport, opening.metadata), transport, admission, opening.max_call_s
            )

    route = WebSocketRoute("/v1/realtime", realtime)
    route.app = forwarded(route.app, admission.team, worker_with_call)
    return [route, Route("/v1/realtime", precheck, methods=["GET", "OPTIONS"])]
