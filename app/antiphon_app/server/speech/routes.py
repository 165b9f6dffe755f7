"""The routes that speak a text."""

from collections.abc import Callable

from starlette.routing import BaseRoute

from antiphon_app.startup import Assistant


def speech_routes(assistant: Callable[[], Assistant | None]) -> list[BaseRoute]:
    """`assistant` gives None until the engines are warm."""
    return []
