"""Why a request is turned away, in the shape of OpenAI's errors."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response

from antiphon.errors import RequestError

RETRY_AFTER_S = 5
STATUS_OF_REASON = {
    "invalid_api_key": 401,
    "client_secret_expired": 401,
    "invalid_signature": 403,
    "host_not_allowed": 403,
    "origin_not_allowed": 403,
    "server_starting": 503,
    "server_busy": 503,
    "server_stopping": 503,
    "server_unhealthy": 503,
}


@dataclass(frozen=True)
class Refusal:
    reason: str
    message: str

    def response(self) -> Response:
        """It also serves as the answer to a WebSocket handshake."""
        return error_response(STATUS_OF_REASON[self.reason], self.reason, self.message)


class RefusedError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal


WRONG_KEY = Refusal("invalid_api_key", "Send the server's api_key as a bearer token.")
EXPIRED = Refusal("client_secret_expired", "That client secret has expired. Ask for a new one.")
STARTING = Refusal("server_starting", "The models are still loading. Try again in a moment.")
BUSY = Refusal("server_busy", "The server is taking all the calls it can. Try again soon.")
STOPPING = Refusal("server_stopping", "The server is stopping. Try again in a moment.")
UNHEALTHY = Refusal("server_unhealthy", "An engine has hung, and the server needs a restart. Try again soon.")


async def refused(_: HTTPConnection, error: Exception) -> Response:
    assert isinstance(error, RefusedError)
    return error.refusal.response()


async def bad_request(_: HTTPConnection, error: Exception) -> Response:
    assert isinstance(error, RequestError)
    return error_response(400, error.code, str(error), error.param)


def error_response(status: int, code: str, message: str, param: str | None = None) -> Response:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_AFTER_S)}}.get(status)
    error = {"type": kind, "code": code, "message": message, "param": param}
    return JSONResponse({"error": error}, status, headers)
