"""OpenAI's routes for listing the models and for transcribing a file."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from antiphon.engines.runtime.job import Urgency
from antiphon_app.server.admission import Admission
from antiphon_app.server.refusals import BUSY, STARTING
from antiphon_app.server.transcription_route import OpenAiTranscription

MOST_UPLOADS = 4  # at once, since each may hold half an hour of audio


class _Transcriptions:
    """An ASGI application. A file waits for the cores behind every call."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._uploads = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        runtime = self._admission.runtime
        if runtime is None or self._uploads >= MOST_UPLOADS:
            await (BUSY if runtime else STARTING).response()(scope, receive, send)
            return
        route = OpenAiTranscription(runtime.engines.asr.transcribe, runtime.settings.asr, Urgency.BACKGROUND)
        self._uploads += 1
        try:
            await self._admission.counted(route)(scope, receive, send)
        finally:
            self._uploads -= 1


def engine_routes(admission: Admission) -> list[BaseRoute]:
    async def models(_: Request) -> Response:
        if admission.runtime is None:
            return STARTING.response()
        names = [stage["model"] for stage in admission.runtime.engines.names.values()]
        listed = [
            {"id": name, "object": "model", "created": 0, "owned_by": "antiphon"}
            for name in dict.fromkeys(filter(None, ["antiphon", *names]))
        ]
        return JSONResponse({"object": "list", "data": listed})

    return [
        Route("/v1/models", models),
        Route("/v1/audio/transcriptions", _Transcriptions(admission), methods=["POST"]),
    ]
