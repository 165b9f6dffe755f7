"""Reads a streamed chat completion, in all the dialects that servers speak."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass, field
from typing import Any

from antiphon.engines.llm.tool_markup import as_json, new_call_id
from antiphon.engines.remote.http import Route
from antiphon.engines.runtime.job import note, still_working
from antiphon.messages import ToolCall

LONGEST_EVENT = 2**20
LINES_AT_ONCE = 200
MOST_CALLS = 128
LONGEST_CALL = 200_000  # characters

_CALL_FIELDS = ("index", "id", "type", "function")


async def frames(
    pieces: AsyncIterable[bytes], route: Route, longest: int = LONGEST_EVENT
) -> AsyncGenerator[str, None]:
    """The payloads of server-sent events, however the network split them. Pings are dropped.

    A server that does not stream answers with one JSON document, which becomes the only payload.
    """
    unfinished = bytearray()
    async for piece in pieces:
        for count, line in enumerate(piece.splitlines(keepends=True), 1):
            unfinished += line
            if len(unfinished) > longest:
                raise route.failure(f"sent an event of over {longest // 2**20} MiB; see the server's log")
            if line.endswith((b"\n", b"\r")) and not unfinished.startswith(b"{"):
                if payload := _payload(bytes(unfinished)):
                    yield payload
                unfinished.clear()
            if count % LINES_AT_ONCE == 0:
                await asyncio.sleep(0)
    if payload := _payload(bytes(unfinished)):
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
    extra: dict[str, Any] = field(default_factory=dict)  # such as Gemini's thought signature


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
        fragments = delta.get("tool_calls") or []
        if older := delta.get("function_call"):
            fragments = fragments or [{"function": older}]
        for fragment in [fragments] if isinstance(fragments, dict) else fragments:
            self._add_to_call(fragment)
        content = delta.get("content") or ""
        if isinstance(content, list):
            return "".join(part["text"] for part in content if part.get("type") == "text")
        return str(content)

    def tool_calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                call.id or new_call_id(),
                call.name,
                call.arguments or "{}",
                json.dumps(call.extra) if call.extra else "",
            )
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
        arguments = "" if function.get("arguments") is None else as_json(function["arguments"])
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers give every call the same index, or none: there a new id and name start the next.
        if call is None or (function.get("name") and call.name and _starts_another(call, call_id, arguments)):
            call = _CallSoFar(index, call_id)
            self._calls.append(call)
        call.id = call.id or call_id
        if function.get("name") != call.name:  # others repeat the name in every fragment
            call.name += function.get("name") or ""
        # Some open a call with empty arguments, and then send the real ones whole.
        call.arguments = arguments if call.arguments == "{}" and arguments else call.arguments + arguments
        if len(self._calls) > MOST_CALLS or len(call.name) + len(call.arguments) > LONGEST_CALL:
            raise ValueError("its tool calls do not end")
        call.extra |= {key: value for key, value in fragment.items() if value and key not in _CALL_FIELDS}


def _starts_another(call: _CallSoFar, call_id: str, arguments: str) -> bool:
    is_whole = call.arguments != "{}" and ToolCall("", "", call.arguments).is_well_formed
    return call_id not in ("", call.id) or (is_whole and arguments.startswith("{"))


def _has_thoughts(delta: dict[str, Any]) -> bool:
    return bool(delta.get("reasoning") or delta.get("reasoning_content"))


def _note_usage(usage: dict[str, Any]) -> None:
    counts = {
        "prompt_tokens": usage.get("prompt_tokens"),
        "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        "output_tokens": usage.get("completion_tokens"),
    }
    note(**{name: count for name, count in counts.items() if isinstance(count, int)})
