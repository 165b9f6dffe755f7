"""The routes that speak a text."""

from collections.abc import Callable

from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon_app.server.speech.broadcast import Broadcast
from antiphon_app.server.speech.desk import Desk
from antiphon_app.server.speech.openai_route import OpenAiSpeech
from antiphon_app.server.speech.speak_route import SpeakConnection
from antiphon_app.startup import Assistant


def speech_routes(assistant: Callable[[], Assistant | None]) -> list[BaseRoute]:
    """`assistant` gives None until the engines are warm."""
    opened: Desk | None = None
    running: dict[str, Broadcast] = {}

    def desk() -> Desk | None:
        nonlocal opened
        if opened is None and (warm := assistant()):
            opened = Desk(warm.engines.tts, warm.settings)
        return opened

    async def speak(socket: WebSocket) -> None:
        await SpeakConnection(socket, desk, running).run()

    return [
        WebSocketRoute("/v1/speak", speak),
        Route("/v1/audio/speech", OpenAiSpeech(desk), methods=["POST"]),
    ]
