"""Serves the viewer at `/traces`. The page itself holds nothing; its turns and recordings need the key."""

import hmac
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from antiphon.errors import AntiphonError
from antiphon.settings import Settings
from antiphon.trace.budget import budget_lines
from antiphon_app.report.reading import parse
from antiphon_app.server.bodies import read_body
from antiphon_app.server.json_limits import check_shape
from antiphon_app.server.refusals import WRONG_KEY
from antiphon_app.viewer.advice import sentence
from antiphon_app.viewer.document import document
from antiphon_app.viewer.feed import MOST_TURNS, Feed
from antiphon_app.viewer.recordings import find_recording

HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",  # another site's audio element sends no Origin
}
COOKIE = "antiphon_recordings"  # an audio element cannot send the key in a header
MOST_CURSOR_VALUES = 60_000  # two for each file
RECORDS_PER_STEP = 20  # a step holds the interpreter for about a millisecond, while calls are being paced
ADVISED_TURNS = 40  # few, for the same reason

Cursor = dict[str, Annotated[int, msgspec.Meta(ge=0)]]


def viewer_routes(settings: Settings, has_key: Callable[[Request], bool]) -> list[BaseRoute]:
    """Starlette runs the plain functions and the iterator on threads, which keeps the disk off the loop."""
    key = settings.server.api_key
    ticket = hmac.new(key.get_secret_value().encode(), COOKIE.encode(), "sha256").hexdigest() if key else ""
    budget = budget_lines(settings.budget)

    def page(_: Request) -> Response:
        live = document(live=True)
        policy = {"Content-Security-Policy": f"{live.policy}; frame-ancestors 'none'"}
        return HTMLResponse(live.opening + live.closing, headers=HEADERS | policy)

    async def turns(request: Request) -> Response:
        try:
            check_shape((body := await read_body(request)).decode(), MOST_CURSOR_VALUES)
            cursor = msgspec.json.decode(body, type=Cursor)
        except ValueError:
            raise HTTPException(400, "Send the cursor of the last answer, or {}.") from None
        news = _encode(Feed(settings.traces.dir, cursor), budget)
        response = StreamingResponse(news, media_type="application/json", headers=HEADERS)
        if ticket:  # without a path it covers this folder of the site, under any prefix
            response.set_cookie(COOKIE, ticket, path=None, httponly=True, samesite="strict")
        return response

    async def advice(request: Request) -> Response:
        """The page sends back the turns that pass its filters, as JSON Lines."""
        advised = await run_in_threadpool(_advise, await read_body(request), budget)
        return JSONResponse({"sentence": advised}, headers=HEADERS)

    def recording(request: Request) -> Response:
        has_ticket = hmac.compare_digest(request.cookies.get(COOKIE, "").encode(), ticket.encode())
        if not (has_ticket or has_key(request)):
            return WRONG_KEY.response()
        path = find_recording(settings.traces.dir.expanduser(), f"recordings/{request.path_params['name']}")
        if not path:
            raise HTTPException(404, "No such recording.")
        return FileResponse(path, media_type="audio/wav", headers=HEADERS)

    return [
        Route("/traces", page),
        Route("/traces/turns", turns, methods=["POST"]),
        Route("/traces/advice", advice, methods=["POST"]),
        Route("/traces/recordings/{name}", recording),
    ]


def _advise(body: bytes, budget: dict[str, float]) -> str:
    lines = body.split(b"\n", ADVISED_TURNS)[:ADVISED_TURNS]
    for line in lines:
        check_shape(line.decode(errors="replace"))
    try:
        records = [parse(line, Path(), 0, lambda _: None) for line in reversed(lines)]
    except AntiphonError:
        raise HTTPException(400, "These records have a newer format version.") from None
    return sentence(filter(None, records), budget)


def _encode(feed: Feed, budget: dict[str, float]) -> Iterator[bytes]:
    yield b'{"records":['
    records, comma = feed.records(), b""
    while step := [msgspec.json.encode(record) for record in itertools.islice(records, RECORDS_PER_STEP)]:
        yield comma + b",".join(step)
        comma = b","
    rest = {
        "cursor": feed.cursor,
        "skipped": feed.skipped,
        "has_newer_version": feed.has_newer_version,
        "budget": budget,
        "most_turns": MOST_TURNS,
        "advised_turns": ADVISED_TURNS,
    }
    yield b"]," + msgspec.json.encode(rest).removeprefix(b"{")
