"""Passes a request on to the worker that holds what it is about."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import aiohttp
from starlette.requests import HTTPConnection, Request
from starlette.responses import StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect
from yarl import URL

from antiphon_app.server.bodies import LONGEST_BODY
from antiphon_app.server.refusals import WRONG_KEY, error_response
from antiphon_app.server.sockets.connections import connection_of
from antiphon_app.server.workers.board import Team

_OF_ONE_HOP = ("connection", "content-length", "date", "expect", "server", "transfer-encoding", "upgrade")
_GONE = error_response(503, "server_stopping", "The worker that had this has stopped. Try again.")
# aiohttp drops the body of a refused handshake.
_DENIALS = {
    401: WRONG_KEY.response(),
    404: error_response(404, "call_not_found", "There is no call with that id."),
}


def session_with(team: Team, number: int) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.UnixConnector(team.socket_of(number)), timeout=aiohttp.ClientTimeout(connect=5)
    )


def forwarded(app: ASGIApp, team: Team | None, owner: Callable[[HTTPConnection], int | None]) -> ASGIApp:
    """`app`, run by the worker that `owner` names. If that one is not answering, this one runs it."""
    if team is None:
        return app

    async def run(scope: Scope, receive: Receive, send: Send) -> None:
        number, connection = owner(HTTPConnection(scope)), connection_of(scope)
        others = [at for at, row in enumerate(team.board.rows) if at != team.number and row.is_answering]
        if number is None or number not in others or (connection and connection.is_from_a_worker):
            await app(scope, receive, send)
            return
        async with session_with(team, number) as session:
            await (_relay_request if scope["type"] == "http" else _relay_socket)(
                session, scope, receive, send
            )

    return run


def _request_in(scope: Scope) -> tuple[URL, list[tuple[str, str]]]:
    connection = HTTPConnection(scope)
    headers = [
        (name, value)
        for name, value in connection.headers.items()
        if name not in _OF_ONE_HOP and not name.startswith("sec-websocket")
    ]
    return URL("http://worker").with_path(scope["path"]).with_query(
        connection.query_params.multi_items()
    ), headers


async def _relay_request(session: aiohttp.ClientSession, scope: Scope, receive: Receive, send: Send) -> None:
    url, headers = _request_in(scope)
    body = bytearray()
    async for piece in Request(scope, receive).stream():
        body += piece
        if len(body) > LONGEST_BODY:
            break  # enough for the owner to refuse it
    try:
        response = await session.request(scope["method"], url, headers=headers, data=body)
    except aiohttp.ClientError:
        await _GONE(scope, receive, send)
        return
    passed = {
        name: value
        for name, value in response.headers.items()
        if name.lower() not in _OF_ONE_HOP and not name.lower().startswith("access-control")
    }
    with suppress(aiohttp.ClientError):  # an unfinished body is passed on as one
        await StreamingResponse(response.content.iter_any(), response.status, passed)(scope, receive, send)


async def _relay_socket(session: aiohttp.ClientSession, scope: Scope, receive: Receive, send: Send) -> None:
    url, headers = _request_in(scope)
    socket = WebSocket(scope, receive, send)
    try:
        owner = await session.ws_connect(
            url, headers=headers, protocols=scope["subprotocols"], max_msg_size=0
        )
    except aiohttp.ClientError as error:
        status = error.status if isinstance(error, aiohttp.WSServerHandshakeError) else 0
        await socket.send_denial_response(_DENIALS.get(status, _GONE))
        return
    await socket.accept(owner.protocol)

    async def inward() -> None:
        with suppress(aiohttp.ClientError, ConnectionError):
            while (message := await socket.receive())["type"] == "websocket.receive":
                text = message.get("text")
                await (owner.send_bytes(message["bytes"]) if text is None else owner.send_str(text))

    async def outward() -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while (message := await owner.receive()).type is aiohttp.WSMsgType.TEXT:
                await socket.send_text(message.data)
            is_clean = message.type is aiohttp.WSMsgType.CLOSE and message.data
            await (socket.close(message.data, message.extra) if is_clean else socket.close(1012))

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(inward()), group.create_task(outward())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
