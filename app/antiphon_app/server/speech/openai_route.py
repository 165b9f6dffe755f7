"""`POST /v1/audio/speech`, as OpenAI's clients expect it."""

import asyncio
import base64
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Literal

import structlog
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from antiphon.audio.pcm import CALL_RATE
from antiphon.errors import RequestError, describe
from antiphon.speak.tts_stream import Packet, TtsStream
from antiphon_app.server.bodies import read_body
from antiphon_app.server.refusals import STARTING, STATUS_OF_REASON, error_response
from antiphon_app.server.speech.encoding import MEDIA_TYPES, Format, encoder_for
from antiphon_app.server.speech.service import READ_WITHIN_S, SpeechRequest, SpeechService, parse

log = structlog.get_logger()


class OpenAiSpeechRequest(SpeechRequest):
    """Other fields, such as `model` and `instructions`, are hints, and are ignored."""

    input: str
    response_format: Format = "mp3"
    stream_format: Literal["audio", "sse"] = "audio"


_SHAPE = TypeAdapter(OpenAiSpeechRequest)


class OpenAiSpeech:
    """An ASGI application. `service` gives None until the voice is warm."""

    def __init__(self, service: Callable[[], SpeechService | None]) -> None:
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (service := self._service()) is None:
            await STARTING.response()(scope, receive, send)
            return
        try:
            request = parse(_SHAPE, await read_body(Request(scope, receive)))
            tts_stream = service.admit(request, request.input)
        except ClientDisconnect:
            return
        except (RequestError, HTTPException) as error:
            await _refusal(error)(scope, receive, send)
            return
        try:
            async with asyncio.TaskGroup() as tasks:
                answering = tasks.create_task(_answer(request, tts_stream, scope, receive, send))
                # The server says the same once the answer is complete.
                leaving = tasks.create_task(_until_disconnect(receive))
                await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
                answering.cancel()
                leaving.cancel()
        finally:
            service.release(tts_stream)


async def _answer(
    request: OpenAiSpeechRequest, tts_stream: TtsStream, scope: Scope, receive: Receive, send: Send
) -> None:
    """The headers wait for the first audio, so that an early failure can still have its status."""
    body, media_type = _audio(tts_stream, request.response_format), MEDIA_TYPES[request.response_format]
    if request.stream_format == "sse":
        body, media_type = _as_events(body), "text/event-stream"
    headers = [(b"content-type", media_type.encode()), (b"x-audio-sample-rate", b"%d" % CALL_RATE)]
    has_begun = False
    try:
        async with aclosing(body):
            async for data in body:
                if not has_begun:
                    has_begun = True
                    await send({"type": "http.response.start", "status": 200, "headers": headers})
                async with asyncio.timeout(READ_WITHIN_S):
                    await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body"})
    except Exception as error:
        if has_begun:  # an unfinished body is how HTTP tells the client that this is not all of it
            reason = "the client stopped reading" if isinstance(error, TimeoutError) else describe(error)
            log.warning("speech broke off", reason=reason)
        else:
            await _refusal(error)(scope, receive, send)


async def _audio(tts_stream: TtsStream, name: Format) -> AsyncGenerator[bytes, None]:
    encoder = encoder_for(name)
    async with aclosing(tts_stream.stream()) as stream:
        async for packet in stream:
            if isinstance(packet, Packet) and (data := encoder.push(packet.samples)):
                yield data
    if data := encoder.finish():
        yield data


async def _as_events(audio: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(audio):
        async for data in audio:
            yield _event(type="speech.audio.delta", audio=base64.b64encode(data).decode())
    yield _event(type="speech.audio.done")


def _event(**fields: str) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()


async def _until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _refusal(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(error.status_code, "text_too_long", error.detail, "input")
    if isinstance(error, RequestError):
        return error_response(STATUS_OF_REASON.get(error.code, 400), error.code, str(error), error.param)
    return error_response(502, "engine_error", describe(error))
