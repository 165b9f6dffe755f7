"""Serves the page at `/` and its files under `/static/`."""

from pathlib import Path, PurePath

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

STATIC = Path(__file__).parent / "static"
# Python asks the Windows registry, which may call a script plain text; a browser then refuses to run it.
MEDIA_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
# Revalidating keeps an upgraded server from meeting last version's scripts.
HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        response.headers["Content-Type"] = MEDIA_TYPES.get(PurePath(path).suffix, "text/plain")
        response.headers["Access-Control-Allow-Origin"] = "*"  # other pages import the module
        return response


def web_routes() -> list[BaseRoute]:
    async def page(_: Request) -> Response:
        headers = {**HEADERS, "Content-Security-Policy": POLICY}
        return FileResponse(STATIC / "index.html", media_type="text/html", headers=headers)

    return [Route("/", page), Mount("/static", Assets(directory=STATIC))]
