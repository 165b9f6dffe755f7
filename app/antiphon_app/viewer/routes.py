"""Serves the viewer at `/traces`. The page itself holds nothing; its turns and recordings need the key."""

import asyncio
import hmac
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from antiphon.errors import AntiphonError
from antiphon.settings import Settings
from antiphon.trace.budget import budget_lines
from antiphon.trace.record import Record
from antiphon.trace.store import CALLS
from antiphon_app.evals.from_recording import scenario_text
from antiphon_app.report.calls import read_ends
from antiphon_app.report.reading import parse
from antiphon_app.report.turns import as_turn
from antiphon_app.server.bodies import read_body
from antiphon_app.server.json_limits import check_shape
from antiphon_app.server.refusals import WRONG_KEY
from antiphon_app.viewer.advice import Question, answer_aside, sentence
from antiphon_app.viewer.document import document
from antiphon_app.viewer.feed import MOST_TURNS, Feed, records_of_call
from antiphon_app.viewer.page import page_pieces
from antiphon_app.viewer.recordings import find_recording
from antiphon_app.viewer.tables import call_detail, end_row, turn_row

HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",  # another site's audio element sends no Origin
}
COOKIE = "antiphon_recordings"  # an audio element cannot send the key in a header
MOST_VALUES = 60_000  # two for each file in a cursor
ROWS_WITH_STEPS = 100  # steps are most of a row's cost, and are wanted only once a slider moves
# Work on a thread holds the interpreter, and so is kept short while calls are being paced.
RECORDS_PER_STEP, RECORDS_PER_IDLE_STEP = 20, 200
ADVISED_TURNS = 40

Cursor = dict[str, Annotated[int, msgspec.Meta(ge=0)]]
T = TypeVar("T")


class Cursors(msgspec.Struct):
    turns: Cursor = {}
    calls: Cursor = {}
    all_steps: bool = False


class CallRequest(msgspec.Struct):
    call: str
    files: set[str]
    turn: int | None = None
    form: Literal["json", "html", "toml"] = "json"


def viewer_routes(
    settings: Settings, has_key: Callable[[Request], bool], has_calls: Callable[[], bool]
) -> list[BaseRoute]:
    """Starlette runs the plain functions and the iterator on threads, which keeps the disk off the loop."""
    key = settings.server.api_key
    ticket = hmac.new(key.get_secret_value().encode(), COOKIE.encode(), "sha256").hexdigest() if key else ""
    budget, folder = budget_lines(settings.budget), settings.traces.dir.expanduser()
    advising = asyncio.Lock()  # it reads every turn, which calls would feel if several pages did so at once

    def page(_: Request) -> Response:
        live = document(live=True)
        policy = {"Content-Security-Policy": f"{live.policy}; frame-ancestors 'none'"}
        return HTMLResponse(live.opening + live.closing, headers=HEADERS | policy)

    async def turns(request: Request) -> Response:
        feed = Feed(folder, await _read(request, Cursor))
        return streamed(_encode("records", feed.records(), lambda: about(feed), has_calls))

    async def rows(request: Request) -> Response:
        cursors = await _read(request, Cursors)
        feed, calls = Feed(folder, cursors.turns), Feed(folder / CALLS, cursors.calls)

        made = (
            turn_row(turn, budget, file, cursors.all_steps or place < ROWS_WITH_STEPS)
            for place, (turn, file) in enumerate(feed.turns())
        )

        def rest() -> Record:
            ends = list(map(end_row, calls.ends()))
            return about(feed) | {"ends": ends, "cursor": Cursors(feed.cursor, calls.cursor)}

        return streamed(_encode("rows", made, rest, has_calls))

    def about(feed: Feed) -> Record:
        news = {"cursor": feed.cursor, "skipped": feed.skipped, "has_newer_version": feed.has_newer_version}
        return news | {"budget": budget, "most_turns": MOST_TURNS, "advised_turns": ADVISED_TURNS}

    def streamed(pieces: Iterator[bytes], media_type: str = "application/json") -> Response:
        response = StreamingResponse(pieces, media_type=media_type, headers=HEADERS)
        if ticket:  # without a path it covers this folder of the site, under any prefix
            response.set_cookie(COOKIE, ticket, path=None, httponly=True, samesite="strict")
        return response

    async def advice(request: Request) -> Response:
        """On records that are sent as JSON Lines."""
        advised = await run_in_threadpool(_advise, await read_body(request), budget)
        return JSONResponse({"sentence": advised}, headers=HEADERS)

    async def summary(request: Request) -> Response:
        """Advice on the turns that the page shows, which it names."""
        question = Question(str(folder), await _read(request, set[str]), budget)
        async with advising:
            advised = await (
                answer_aside(question)
                if len(question.turn_ids) > ADVISED_TURNS
                else run_in_threadpool(question.answer)
            )
        return JSONResponse({"sentence": advised}, headers=HEADERS)

    async def call(request: Request) -> Response:
        return await run_in_threadpool(answer, await _read(request, CallRequest))

    def answer(asked: CallRequest) -> Response:
        records = [
            one
            for one in records_of_call(folder, asked.call, asked.files)
            if asked.turn in (None, one["turn"])
        ]
        if not records:
            raise HTTPException(404, "No such call.")
        if asked.form == "html":
            return streamed(page_pieces(records, folder, budget), "application/octet-stream")
        if asked.form == "toml":
            try:
                return Response(
                    scenario_text(list(map(as_turn, records)), {}), 200, HEADERS, "application/toml"
                )
            except AntiphonError as error:
                raise HTTPException(422, str(error)) from None
        detail = call_detail(records, read_ends(folder, [asked.call]).get(asked.call), budget)
        return Response(msgspec.json.encode(detail), 200, HEADERS, "application/json")

    def recording(request: Request) -> Response:
        has_ticket = hmac.compare_digest(request.cookies.get(COOKIE, "").encode(), ticket.encode())
        if not (has_ticket or has_key(request)):
            return WRONG_KEY.response()
        path = find_recording(folder, f"recordings/{request.path_params['name']}")
        if not path:
            raise HTTPException(404, "No such recording.")
        return FileResponse(path, media_type="audio/wav", headers=HEADERS)

    return [
        Route("/traces", page),
        Route("/traces/turns", turns, methods=["POST"]),
        Route("/traces/rows", rows, methods=["POST"]),
        Route("/traces/summary", summary, methods=["POST"]),
        Route("/traces/call", call, methods=["POST"]),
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
    return sentence(map(as_turn, filter(None, records)), budget)


async def _read(request: Request, kind: type[T]) -> T:
    try:
        check_shape((body := await read_body(request)).decode(), MOST_VALUES)
        return msgspec.json.decode(body, type=kind)
    except ValueError as error:
        raise HTTPException(400, f"That is not what the viewer sends ({error}).") from None


def _encode(
    name: str, items: Iterator[Record], rest: Callable[[], Record], has_calls: Callable[[], bool]
) -> Iterator[bytes]:
    """An object with `items` under `name`, and then the fields of `rest`."""
    yield b'{"%s":[' % name.encode()
    comma = b""
    while step := list(itertools.islice(items, RECORDS_PER_STEP if has_calls() else RECORDS_PER_IDLE_STEP)):
        yield comma + b",".join(map(msgspec.json.encode, step))
        comma = b","
    yield b"]," + msgspec.json.encode(rest()).removeprefix(b"{")
