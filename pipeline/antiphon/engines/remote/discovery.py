"""Asks a server which model it has and how long its context is, and keeps Ollama's model loaded."""

import asyncio
import json
from contextlib import aclosing, suppress
from typing import Any

from yarl import URL

from antiphon.engines.remote.http import Route, read_body
from antiphon.errors import EngineError
from antiphon.settings import EngineSettings, LlmSettings

PATIENCE_S = 3
OLLAMA_CONTEXT = 4096  # its default, for versions that do not say
KEEP_WARM_EVERY_S = 120  # Ollama unloads a model after five idle minutes

# vLLM's, OpenRouter's, Groq's, Mistral's and llama.cpp's.
_CONTEXT_KEYS = ("max_model_len", "context_length", "context_window", "max_context_length", "n_ctx")


async def context_of(settings: LlmSettings) -> int | None:
    models = _rows(await _get(settings, "models"), "data")
    listed = next((model for model in models if settings.model in (None, model.get("id"))), {})
    found = _context_in(listed) or _context_in(listed.get("meta"))
    if not found and any(model.get("owned_by") == "llamacpp" for model in models):
        return _context_in((await _get(_beside_v1(settings), "props")).get("default_generation_settings"))
    return found


async def first_model(settings: EngineSettings) -> str | None:
    return next(
        (str(row["id"]) for row in _rows(await _get(settings, "models"), "data") if "id" in row), None
    )


class Ollama:
    """The routes that Ollama has beside OpenAI's."""

    def __init__(self, settings: LlmSettings) -> None:
        self._settings = _beside_v1(settings)

    async def is_the_server(self) -> bool:
        return isinstance((await _get(self._settings, "api/ps")).get("models"), list)

    async def context(self) -> int:
        """It drops the start of a longer prompt without a word."""
        await self._load()
        names = (self._settings.model, f"{self._settings.model}:latest")
        loaded = _rows(await _get(self._settings, "api/ps"), "models")
        return _context_in(next((one for one in loaded if one.get("name") in names), None)) or OLLAMA_CONTEXT

    async def keep_warm(self) -> None:
        while True:
            await asyncio.sleep(KEEP_WARM_EVERY_S)
            await self._load()

    async def _load(self) -> None:
        body = json.dumps({"model": self._settings.model, "stream": False}).encode()
        with suppress(EngineError):  # the next reply meets the same fault, and reports it
            async with (
                aclosing(Route("llm", self._settings, "api/generate")) as route,
                route.post(body, "application/json", ()) as response,
            ):
                await read_body(response)


def _beside_v1(settings: LlmSettings) -> LlmSettings:
    url = URL(settings.base_url or "")
    root = url.with_path(url.path.removesuffix("/v1"), keep_query=True)
    return settings.model_copy(update={"base_url": str(root)})


async def _get(settings: EngineSettings, path: str) -> dict[str, Any]:
    """Empty if the server has no such route."""
    with suppress(EngineError, ValueError, TimeoutError):
        async with aclosing(Route(settings.stage, settings, path)) as route, asyncio.timeout(PATIENCE_S):
            if isinstance(found := json.loads(await route.get()), dict):
                return found
    return {}


def _rows(answer: dict[str, Any], key: str) -> list[dict[str, Any]]:
    rows = answer.get(key)
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def _context_in(fields: object) -> int | None:
    lengths = [fields.get(key) for key in _CONTEXT_KEYS] if isinstance(fields, dict) else []
    return next((length for length in lengths if isinstance(length, int) and length > 0), None)
