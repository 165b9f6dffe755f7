"""A carrier's webhook, and the media socket that only its answer can open."""

import time
from urllib.parse import parse_qsl
from xml.etree.ElementTree import Element, SubElement, tostring

import structlog
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.errors import ConfigError
from antiphon_app.server.admission import Admission
from antiphon_app.server.auth.client_secrets import Grant, Sealer
from antiphon_app.server.bodies import read_body
from antiphon_app.server.call_runner import run_call
from antiphon_app.server.refusals import Refusal, RefusedError
from antiphon_app.transports.carriers.carrier import Carrier
from antiphon_app.transports.carriers.media_stream import MediaStream
from antiphon_app.transports.carriers.telnyx import Telnyx
from antiphon_app.transports.carriers.twilio import Twilio

CARRIERS: tuple[type[Carrier], ...] = (Twilio, Telnyx)
TICKET_LASTS_S = 60
LONGEST_FORM = 2**14
METADATA = {"From": "from", "To": "to", "CallSid": "call_sid"}

log = structlog.get_logger()


def carrier_routes(admission: Admission, sealer: Sealer) -> list[BaseRoute]:
    return [route for kind in CARRIERS for route in _routes(kind(admission.settings), admission, sealer)]


def _routes(carrier: Carrier, admission: Admission, sealer: Sealer) -> list[BaseRoute]:
    public_url, folder = (admission.settings.server.public_url or "").rstrip("/"), f"/v1/{carrier.name}"
    if carrier.is_set_up and not public_url:
        raise ConfigError(
            f"{carrier.key_setting} needs server.public_url, the address that the carrier calls"
        )
    fix = (
        f"Check {carrier.key_setting}, and that server.public_url is the address that the carrier was given."
    )
    unsigned = Refusal("invalid_signature", f"That was not signed by {carrier.name}. {fix}")
    used: dict[str, int] = {}  # tickets, until they expire

    async def webhook(request: Request) -> Response:
        body, query = await read_body(request), request.url.query
        form = parse_qsl(body[:LONGEST_FORM].decode(errors="replace"), keep_blank_values=True)
        url = f"{public_url}{folder}/voice" + f"?{query}" * bool(query)
        if not (carrier.is_set_up and carrier.has_signed(url, request.headers, body, form)):
            admission.count(unsigned)
            return unsigned.response()
        answer = Element("Response")
        if refusal := admission.refusal():
            admission.count(refusal)
            SubElement(answer, "Reject", reason="busy")
        else:
            metadata = {METADATA[name]: value for name, value in form if name in METADATA}
            ticket = sealer.seal(Grant(int(time.time()) + TICKET_LASTS_S, {}, None, metadata), carrier.name)
            address = f"ws{public_url.removeprefix('http')}{folder}/media/{ticket}"
            SubElement(SubElement(answer, "Connect"), "Stream", {"url": address, **carrier.stream_attributes})
            SubElement(answer, "Hangup")
        return Response(tostring(answer, "unicode"), media_type="text/xml")

    async def media(socket: WebSocket) -> None:
        grant = sealer.open(ticket := socket.path_params["ticket"], carrier.name)
        for old in [old for old, expires_at in used.items() if expires_at < time.time()]:
            del used[old]
        if grant is None or grant.expires_at < time.time() or ticket in used:
            admission.count(unsigned)
            raise RefusedError(unsigned)
        used[ticket] = grant.expires_at
        with admission.slot() as runtime:
            await socket.accept()
            stream = MediaStream(socket, carrier)
            if reason := await stream.open(grant.metadata.get("call_sid", "")):
                log.warning(f"a call from {carrier.name} did not begin", reason=reason.message)
                await stream.hang_up(reason)
            else:
                await run_call(runtime.new_session(stream, grant.metadata), stream, admission)

    return [
        Route(f"{folder}/voice", webhook, methods=["POST"]),
        WebSocketRoute(f"{folder}/media/{{ticket}}", media),
    ]
