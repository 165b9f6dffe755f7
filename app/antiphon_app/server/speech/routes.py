"""The routes that speak a text."""

from collections.abc import Callable

from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon_app.server.speech.broadcast import Broadcast
from antiphon_app.server.speech.openai_route import OpenAiSpeech
from antiphon_app.server.speech.service import SpeechService
from antiphon_app.server.speech.speak_route import SpeakConnection
from antiphon_app.startup import Runtime


def speech_routes(runtime: Callable[[], Runtime | None]) -> list[BaseRoute]:
    """`runtime` gives None until the engines are warm."""
    opened: SpeechService | None = None
    running: dict[str, Broadcast] = {}

    def service() -> SpeechService | None:
        nonlocal opened
        if opened is None and (warm := runtime()):
            opened = SpeechService(warm.engines.tts, warm.settings)
        return opened

    async def speak(socket: WebSocket) -> None:
        await SpeakConnection(socket, service, running).run()

    return [
        WebSocketRoute("/v1/speak", speak),
        Route("/v1/audio/speech", OpenAiSpeech(service), methods=["POST"]),
    ]
