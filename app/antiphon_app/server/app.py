"""The routes, and who is let in."""

import secrets
from dataclasses import dataclass, field
from urllib.parse import unquote

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.engines.scheduler import cpu_quota
from antiphon.settings import Settings
from antiphon_app.exports.prometheus import CONTENT_TYPE, Scrape
from antiphon_app.server.realtime.connection import Connection
from antiphon_app.server.speech.routes import speech_routes
from antiphon_app.startup import Assistant
from antiphon_app.viewer.routes import viewer_routes
from antiphon_app.web.routes import web_routes

KEY_PROTOCOL = "openai-insecure-api-key."  # a browser cannot set headers, so it offers its key as a protocol
ANY_PAGE = Middleware(CORSMiddleware, allow_origins=["*"], allow_headers=["Authorization"])
CALLS_PER_CORE = {"embedded": 2, "remote": 15}


@dataclass
class Switchboard:
    settings: Settings
    assistant: Assistant | None = None  # none until the engines are warm
    calls: int = 0
    refusals: dict[int, int] = field(default_factory=lambda: {401: 0, 503: 0})  # by HTTP status

    @property
    def max_calls(self) -> int:
        stages = (self.settings.asr, self.settings.llm, self.settings.tts)
        kind = "remote" if all(stage.is_remote for stage in stages) else "embedded"
        return self.settings.server.max_calls or CALLS_PER_CORE[kind] * cpu_quota()

    def refusal(self, connection: HTTPConnection) -> Response | None:
        if not self.has_key(connection):
            return _wrong_key()
        if self.assistant is None:
            return _refusal(503, "server_starting", "The models are still loading. Try again in a moment.")
        if self.calls >= self.max_calls:
            return _refusal(503, "server_busy", "The server is taking all the calls it can. Try again soon.")
        return None

    def has_key(self, connection: HTTPConnection) -> bool:
        if not self.settings.server.api_key:
            return True
        key = self.settings.server.api_key.get_secret_value().encode()
        offered = [connection.headers.get("authorization", "").partition(" ")[2]]
        offered += [name.removeprefix(KEY_PROTOCOL) for name in connection.scope.get("subprotocols", ())]
        offered += [unquote(offer) for offer in offered]  # a protocol's name cannot hold "/" or "="
        return any(secrets.compare_digest(key, offer.encode()) for offer in offered)


def create_app(switchboard: Switchboard) -> Starlette:
    async def healthz(_: Request) -> Response:
        return PlainTextResponse("ok")

    async def readyz(_: Request) -> Response:
        return PlainTextResponse("ready") if switchboard.assistant else PlainTextResponse("starting", 503)

    def metrics(request: Request) -> Response:
        """Not async, so that it runs off the event loop."""
        if not switchboard.has_key(request):
            return _wrong_key()
        turns = switchboard.assistant.metrics if switchboard.assistant else None
        scrape = Scrape(turns, switchboard.calls, switchboard.max_calls, switchboard.refusals)
        return Response(scrape.as_text(), media_type=CONTENT_TYPE)

    async def admission(request: Request) -> Response:
        """A browser cannot read why its handshake was refused, so it asks here."""
        return switchboard.refusal(request) or Response(status_code=204)

    async def realtime(socket: WebSocket) -> None:
        if refusal := switchboard.refusal(socket):
            switchboard.refusals[refusal.status_code] += 1
            await socket.send_denial_response(refusal)
            return
        assert switchboard.assistant
        switchboard.calls += 1
        try:
            await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
            await Connection(socket, switchboard.assistant).run()
        finally:
            switchboard.calls -= 1

    return Starlette(
        routes=[
            Route("/healthz", healthz),
            Route("/readyz", readyz),
            Route("/metrics", metrics),
            WebSocketRoute("/v1/realtime", realtime),
            Route("/v1/realtime", admission, methods=["GET", "OPTIONS"], middleware=[ANY_PAGE]),
            *speech_routes(lambda: switchboard.assistant),
            *viewer_routes(switchboard.settings, switchboard.has_key),
            *web_routes(),
        ]
    )


def _wrong_key() -> Response:
    return _refusal(401, "invalid_api_key", "Send the server's api_key as a bearer token.")


def _refusal(status: int, code: str, message: str) -> Response:
    headers = {"Retry-After": "5"} if status == 503 else {}
    return JSONResponse({"error": {"code": code, "message": message}}, status, headers)
