"""Reads a request's body, but no more of it than a route has any use for."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

LONGEST_BODY = 2**21


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > LONGEST_BODY:
            raise HTTPException(413, f"A request's body may be {LONGEST_BODY // 2**20} MiB.")
    return bytes(body)
