"""Reads a streamed chat completion, in all the dialects that servers speak."""

import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass
from typing import Any

from antiphon.engines.runtime.job import note, still_working
from antiphon.messages import ToolCall


async def frames(pieces: AsyncIterable[bytes]) -> AsyncGenerator[str, None]:
    """The payloads of server-sent events, however the network split them. Pings are dropped.

    A server that does not stream answers with one JSON document, which becomes the only payload.
    """
    unfinished = b""
    async for piece in pieces:
        unfinished += piece
        if unfinished.startswith(b"{"):
            continue
        *lines, unfinished = unfinished.replace(b"\r", b"\n").split(b"\n")
        for line in lines:
            if payload := _payload(line):
                yield payload
    if payload := _payload(unfinished):
        yield payload


def _payload(line: bytes) -> str:
    text = line.decode("utf-8-sig", "replace")
    if text.startswith("{"):
        return text
    field, _, value = text.partition(":")
    if field == "error":  # older llama.cpp
        return f'{{"error": {value}}}'
    return value.strip() if field == "data" else ""


@dataclass
class _CallSoFar:
    index: int | None
    id: str
    name: str = ""
    arguments: str = ""


class Completion:
    """Gathers a reply from its chunks. Thoughts are timed, and never passed on."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self._calls: list[_CallSoFar] = []
        self._thinking_since: float | None = None
        self._is_thinking = False

    def add(self, chunk: dict[str, Any]) -> str:
        """The chunk's text, if it has any."""
        _note_usage(chunk.get("usage") or {})
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice.get("delta") or choice.get("message") or {}
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        self._time_thoughts(delta)
        if _has_thoughts(delta) or delta.get("tool_calls"):
            still_working()
        for fragment in delta.get("tool_calls") or ():
            self._add_to_call(fragment)
        content = delta.get("content") or ""
        if isinstance(content, list):
            return "".join(part["text"] for part in content if part.get("type") == "text")
        return str(content)

    def tool_calls(self) -> list[ToolCall]:
        return [
            ToolCall(call.id or f"call_{uuid.uuid4().hex[:12]}", call.name, call.arguments or "{}")
            for call in self._calls
        ]

    def _time_thoughts(self, delta: dict[str, Any]) -> None:
        if _has_thoughts(delta):
            self._is_thinking = True
        if self._is_thinking:
            self._thinking_since = self._thinking_since or time.perf_counter()
            note(thinking_ms=round(1000 * (time.perf_counter() - self._thinking_since), 1))
            self._is_thinking = not (delta.get("content") or delta.get("tool_calls"))

    def _add_to_call(self, fragment: dict[str, Any]) -> None:
        index, call_id = fragment.get("index"), fragment.get("id") or ""
        function = fragment.get("function") or {}
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers give every call the same index, or none: there a new id and name start the next.
        if call is None or (function.get("name") and call.name and call_id not in ("", call.id)):
            call = _CallSoFar(index, call_id)
            self._calls.append(call)
        call.id = call.id or call_id
        if function.get("name") != call.name:  # others repeat the name in every fragment
            call.name += function.get("name") or ""
        call.arguments += function.get("arguments") or ""


def _has_thoughts(delta: dict[str, Any]) -> bool:
    return bool(delta.get("reasoning") or delta.get("reasoning_content"))


def _note_usage(usage: dict[str, Any]) -> None:
    counts = {
        "prompt_tokens": usage.get("prompt_tokens"),
        "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        "output_tokens": usage.get("completion_tokens"),
    }
    note(**{name: count for name, count in counts.items() if isinstance(count, int)})
