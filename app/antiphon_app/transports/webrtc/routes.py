"""`POST /v1/realtime/calls`, its `hangup`, and the sideband socket."""

import asyncio
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.websockets import WebSocket

from antiphon.errors import RequestError
from antiphon.ids import new_id
from antiphon.tasks import Tasks
from antiphon_app.server.admission import Admission
from antiphon_app.server.auth.access import Access
from antiphon_app.server.bodies import read_body
from antiphon_app.server.call_runner import run_call
from antiphon_app.server.refusals import WRONG_KEY, RefusedError, error_response
from antiphon_app.server.workers.forwarding import forwarded
from antiphon_app.startup import Runtime
from antiphon_app.transports.realtime.client_events import SessionFields, SessionUpdate, read_fields
from antiphon_app.transports.realtime.opening import Opening
from antiphon_app.transports.realtime.reading import read_message
from antiphon_app.transports.realtime.session_config import SessionConfig

if TYPE_CHECKING:
    from antiphon_app.transports.webrtc.transport import WebRtcTransport

LONGEST_OFFER = 2**15
MOST_FIELDS = 8
_TRANSPORT = "antiphon_app.transports.webrtc.transport"
_NO_SUCH_CALL = error_response(404, "call_not_found", "There is no call with that id.", "call_id")
_NO_EXTRA = error_response(501, "webrtc_not_installed", "Install the server with pip install '.[webrtc]'.")


def worker_with_call(connection: HTTPConnection) -> int | None:
    call_id = connection.path_params.get("call_id") or connection.query_params.get("call_id", "")
    return int(found[1]) if (found := re.match(r"rtc_(\d{1,3})_", call_id)) else None


async def load_webrtc() -> None:
    """Importing it at the first offer would hold up the calls that were under way."""
    if find_spec("aiortc"):
        await asyncio.to_thread(import_module, _TRANSPORT)


class WebRtcCalls:
    def __init__(self, admission: Admission, access: Access) -> None:
        self._admission = admission
        self._access = access
        self._calls: dict[str, WebRtcTransport] = {}
        self._tasks = Tasks()

    def routes(self) -> list[BaseRoute]:
        hangup = Route("/v1/realtime/calls/{call_id}/hangup", self._hang_up, methods=["POST"])
        hangup.app = forwarded(hangup.app, self._admission.team, worker_with_call)
        return [Route("/v1/realtime/calls", self._create, methods=["POST"]), hangup]

    async def join(self, socket: WebSocket) -> None:
        if self._access.grant(socket) or not self._access.has_key(socket):
            raise RefusedError(WRONG_KEY)
        if call := self._calls.get(socket.query_params["call_id"]):
            await call.join(socket)
        else:
            await socket.send_denial_response(_NO_SUCH_CALL)

    async def _create(self, request: Request) -> Response:
        if not find_spec("aiortc"):
            return _NO_EXTRA
        offer, asked = await _read_offer(request)
        with ExitStack() as stack:
            runtime = stack.enter_context(self._admission.slot())
            opening = Opening.of(request, self._access, runtime)
            if asked:  # so that what would be refused is refused now
                SessionConfig.at_start(runtime.settings, runtime.engines, opening.preset).updated(asked)
            transport: WebRtcTransport = import_module(_TRANSPORT).WebRtcTransport(
                self._admission, opening.preset, asked
            )
            try:
                answer = await transport.peer.answer(offer)
            except BaseException:
                await transport.close()
                raise
            call_id = new_id(f"rtc_{self._admission.team.number if self._admission.team else 0}")
            self._calls[call_id] = transport
            stack.callback(self._calls.pop, call_id)
            self._tasks.spawn(
                self._hold(transport, runtime, opening.metadata, opening.max_call_s, stack.pop_all())
            )
        return Response(answer, 201, {"Location": f"/v1/realtime/calls/{call_id}"}, "application/sdp")

    async def _hold(
        self,
        transport: "WebRtcTransport",
        runtime: Runtime,
        metadata: Mapping[str, Any],
        max_call_s: float | None,
        held: ExitStack,
    ) -> None:
        with held:
            try:
                if await transport.connected():
                    await run_call(
                        runtime.new_session(transport, metadata), transport, self._admission, max_call_s
                    )
            finally:
                await transport.close()

    async def _hang_up(self, request: Request) -> Response:
        if call := self._calls.get(request.path_params["call_id"]):
            call.end()
            return Response()
        return _NO_SUCH_CALL


async def _read_offer(request: Request) -> tuple[str, SessionFields | None]:
    body = await read_body(request)
    fields = {"sdp": body.decode(errors="replace")}
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        fields = await _read_form(request, body)
    if not 0 < len(offer := fields.get("sdp", "")) <= LONGEST_OFFER:
        raise RequestError(
            "invalid_offer", "Send an SDP offer of up to 32 KiB, as the body or as `sdp`.", "sdp"
        )
    if "session" not in fields:
        return offer, None
    return offer, read_fields(SessionUpdate, {"session": await read_message(fields["session"])}).session


async def _read_form(request: Request, body: bytes) -> dict[str, str]:
    async def pieces() -> AsyncGenerator[bytes, None]:
        for at in range(0, len(body), 4096):
            yield body[at : at + 4096]
            await asyncio.sleep(0)

    try:
        form = await MultiPartParser(request.headers, pieces(), max_files=2, max_fields=MOST_FIELDS).parse()
    except (MultiPartException, KeyError, ValueError):
        raise RequestError("invalid_offer", "The form should have the fields `sdp` and `session`.") from None
    try:
        return {
            name: (await value.read()).decode(errors="replace") if isinstance(value, UploadFile) else value
            for name, value in form.items()
        }
    finally:
        await form.close()
