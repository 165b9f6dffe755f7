"""OpenAI's `POST /v1/audio/transcriptions`."""

import asyncio
import json
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from antiphon.audio.files import decode_blocks
from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.audio.pieces import regroup_at_pauses
from antiphon.engines.protocols import Transcript
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.errors import AudioError, EngineError, RequestError
from antiphon.scripts import joined
from antiphon.settings import AsrSettings
from antiphon_app.server.refusals import error_response

LONGEST_UPLOAD = 25 * 2**20  # as OpenAI's
LONGEST_PIECE = 52 * LISTEN_RATE


class OpenAiTranscription:
    def __init__(
        self,
        transcribe: Callable[[Samples], Awaitable[Transcript]],
        settings: AsrSettings,
        urgency: Urgency = Urgency.WAITING,
    ) -> None:
        self._urgency = urgency
        self._transcribe = transcribe
        self._language = settings.language

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(Request(scope, receive))
        except ClientDisconnect:
            return
        except RequestError as error:
            status = 413 if error.code == "file_too_large" else 400
            response = error_response(status, error.code, str(error), error.param)
        except EngineError as error:
            response = error_response(502, "engine_error", str(error))
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        form = await _read_form(request)
        try:
            self._check(form)
            pieces = regroup_at_pauses(decode_blocks(await _upload_in(form), LISTEN_RATE), LONGEST_PIECE)
        finally:
            await form.close()
        request_id = request.headers.get("x-request-id") or secrets.token_hex(8)
        text, length = "", 0
        with working_on(Job(lambda: self._urgency, request_id)):
            while (piece := await _next_of(pieces)) is not None:
                if await request.is_disconnected():
                    raise ClientDisconnect
                text, length = joined(text, (await self._transcribe(piece)).text), length + len(piece)
        return _answer_as(form, text, length / LISTEN_RATE, self._language)

    def _check(self, form: FormData) -> None:
        if form.get("response_format", "json") not in ("json", "text", "verbose_json"):
            raise RequestError(
                "invalid_value", "The response_format may be json, text or verbose_json.", "response_format"
            )
        language = str(form.get("language") or self._language).lower().partition("-")[0]
        if self._language not in (language, "auto"):
            fix = "Ask for that, or set its asr.language to auto."
            raise RequestError("invalid_value", f"This recogniser hears {self._language}. {fix}", "language")


def _answer_as(form: FormData, text: str, seconds: float, language: str) -> Response:
    if str(form.get("stream")).lower() == "true":
        events = [
            {"type": "transcript.text.delta", "delta": text},
            {"type": "transcript.text.done", "text": text},
        ]
        return Response(
            "".join(f"data: {json.dumps(one)}\n\n" for one in events), media_type="text/event-stream"
        )
    if form.get("response_format") == "text":
        return PlainTextResponse(text)
    details = {"task": "transcribe", "language": language, "duration": seconds}
    return JSONResponse({"text": text, **(details if form.get("response_format") == "verbose_json" else {})})


async def _read_form(request: Request) -> FormData:
    async def body() -> AsyncGenerator[bytes, None]:
        length = 0
        async for piece in request.stream():
            if (length := length + len(piece)) > LONGEST_UPLOAD:
                raise RequestError(
                    "file_too_large", f"An upload may be {LONGEST_UPLOAD // 2**20} MiB.", "file"
                )
            yield piece

    parser = MultiPartParser(request.headers, body(), max_files=1, max_fields=50)
    parser.spool_max_size = LONGEST_UPLOAD  # callers' speech stays off the disk
    try:
        return await parser.parse()
    except (MultiPartException, KeyError, ValueError):
        raise RequestError("invalid_request", "Send multipart/form-data, with the audio as `file`.") from None


async def _upload_in(form: FormData) -> bytes:
    if not isinstance(file := form.get("file"), UploadFile):
        raise RequestError("missing_required_parameter", "Send the audio as the upload `file`.", "file")
    return await file.read()


async def _next_of(pieces: Iterator[Samples]) -> Samples | None:
    try:
        return await asyncio.to_thread(next, pieces, None)
    except AudioError as error:
        raise RequestError("invalid_value", f"Cannot use the audio: {error}.", "file") from None
