"""Who is let in. It stands before every route, so a new one needs the key until it is listed here."""

import secrets
import time
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import unquote

import structlog
from pydantic import SecretStr
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from antiphon.settings import ServerSettings
from antiphon_app.server.auth.client_secrets import Grant, Sealer
from antiphon_app.server.auth.sites import foreign_site
from antiphon_app.server.refusals import EXPIRED, WRONG_KEY, Refusal

KEY_PROTOCOL = "openai-insecure-api-key."  # a browser cannot set headers, so it offers its key as a protocol

log = structlog.get_logger()


class Needs(Enum):
    NOTHING = auto()
    OUR_SITE = auto()  # as do those below
    KEY_OR_SECRET = auto()
    KEY = auto()


NEEDS_OF_PATH = {
    "/": Needs.NOTHING,
    "/healthz": Needs.NOTHING,
    "/readyz": Needs.NOTHING,
    "/traces": Needs.OUR_SITE,  # an empty page, which asks for the key
    "/v1/realtime": Needs.KEY_OR_SECRET,
    "/v1/realtime/calls": Needs.KEY_OR_SECRET,
}
NEEDS_OF_FOLDER = {
    "/static/": Needs.NOTHING,
    "/v1/telnyx/": Needs.NOTHING,  # these two check the carrier's own signature
    "/v1/twilio/": Needs.NOTHING,
    "/traces/recordings/": Needs.OUR_SITE,  # the route takes the key, or a cookie that the key got
}


class Access:
    def __init__(self, settings: ServerSettings, shared_secret: str | None = None) -> None:
        """Without a key, client secrets are sealed under `shared_secret`, or else under a random one."""
        self.sealer = Sealer(settings.api_key or (SecretStr(shared_secret) if shared_secret else None))
        self._settings = settings

    def refusal(self, connection: HTTPConnection, needs: Needs) -> Refusal | None:
        if needs is Needs.NOTHING:
            return None
        if refusal := foreign_site(connection, self._settings):
            _warn_once(refusal)
            return refusal
        if needs is Needs.OUR_SITE:
            return None
        if needs is Needs.KEY_OR_SECRET and (grant := self.grant(connection)):
            return EXPIRED if time.time() >= grant.expires_at else None
        return None if self.has_key(connection) else WRONG_KEY

    def has_key(self, connection: HTTPConnection) -> bool:
        if not self._settings.api_key:
            return True
        key = self._settings.api_key.get_secret_value().encode()
        return any(secrets.compare_digest(key, offer.encode()) for offer in _offers(connection))

    def grant(self, connection: HTTPConnection) -> Grant | None:
        """The terms of the client secret that it came with, if any."""
        return next(filter(None, map(self.sealer.open, _offers(connection))), None)


class Guard:
    def __init__(self, app: ASGIApp, access: Access, refused_call: Callable[[Refusal], None]) -> None:
        self._app, self._access, self._refused_call = app, access, refused_call
        # Any page may read the API's answers, since one that is not allowed gets only its refusal.
        self._check_for_any_page = CORSMiddleware(
            self._check, ["*"], allow_methods=["*"], allow_headers=["*"], expose_headers=["*"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        check = self._check_for_any_page if _path(scope).startswith("/v1/") else self._check
        await check(scope, receive, send)

    async def _check(self, scope: Scope, receive: Receive, send: Send) -> None:
        needs = _needs(_path(scope))
        refusal = self._access.refusal(HTTPConnection(scope), needs)
        if refusal and needs is Needs.KEY_OR_SECRET and scope["type"] == "websocket":
            self._refused_call(refusal)
        await (refusal.response() if refusal else self._app)(scope, receive, send)


def _path(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def _needs(path: str) -> Needs:
    in_folder = (needs for folder, needs in NEEDS_OF_FOLDER.items() if path.startswith(folder))
    return NEEDS_OF_PATH.get(path.rstrip("/") or "/") or next(in_folder, Needs.KEY)


def _offers(connection: HTTPConnection) -> list[str]:
    """Never from the address, which proxies and browsers keep in their logs."""
    offers = [connection.headers.get("authorization", "").partition(" ")[2]]
    offers += [name.removeprefix(KEY_PROTOCOL) for name in connection.scope.get("subprotocols", ())]
    return [*offers, *map(unquote, offers)]  # a protocol's name cannot hold "/" or "="


@lru_cache(maxsize=256)
def _warn_once(refusal: Refusal) -> None:
    """A page is not told why its handshake failed, so its author will look in the log."""
    log.warning("refused a page", reason=refusal.message)
