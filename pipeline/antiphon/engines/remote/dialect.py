"""Writes chat requests, and learns from a server's refusals what to write differently."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from antiphon.engines.llm.schemas import inlined, with_bounds_in_words
from antiphon.engines.protocols import ToolSpec
from antiphon.messages import Message, ToolCall
from antiphon.settings import LlmSettings

_UNWANTED = r"unsupported|not supported|does not support|unknown|unrecogni[sz]ed|not (permitted|allowed)|only"
_OPTIONAL_FIELDS = ("max_tokens", "max_completion_tokens", "temperature", "stream_options")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")


class Dialect:
    def __init__(self, settings: LlmSettings) -> None:
        self.drops_bounds = False  # from tools' schemas, as Ollama does
        self._settings = settings
        self._refused: set[str] = set()

    def request(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> dict[str, object]:
        settings = self._settings
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        request: dict[str, object] = {
            "messages": [self._message(message) for message in self._without_refused_roles(messages)],
            "temperature": settings.temperature,
            limit: settings.max_tokens,  # bounds a server that misses an abort
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if settings.model:
            request["model"] = settings.model
        if tools:
            request["tools"] = [self._tool(tool) for tool in tools]
        if settings.engine == "vllm":  # each family of chat templates has its own word for it
            request["chat_template_kwargs"] = {"enable_thinking": False, "thinking": False}
        return {
            key: value for key, value in request.items() if key not in self._refused
        } | settings.extra_body

    def learn_from(self, refusal: str) -> None:
        if re.search(r"tool.call.ids? (should|must|was)", refusal, re.IGNORECASE):
            self._refused.add("long ids")
        elif re.search(r"system role (is )?not supported", refusal, re.IGNORECASE):
            self._refused.add("system")
        elif re.search(_UNWANTED, refusal, re.IGNORECASE):
            # A refusal may go on to name the field to use instead.
            named = [field for field in _OPTIONAL_FIELDS if field in refusal and field not in self._refused]
            self._refused.update(named[:1])

    def _without_refused_roles(self, messages: Sequence[Message]) -> Sequence[Message]:
        match messages:
            case [Message(role="system") as system, first, *rest] if "system" in self._refused:
                return [replace(first, text=f"{system.text}\n\n{first.text}"), *rest]
        return messages

    def _message(self, message: Message) -> dict[str, object]:
        encoded: dict[str, object] = {"role": message.role, "content": message.text}
        if message.tool_calls:
            encoded["tool_calls"] = [self._call(call) for call in message.tool_calls]
        if message.answers:
            encoded["tool_call_id"] = self._id(message.answers)
        return encoded

    def _call(self, call: ToolCall) -> dict[str, Any]:
        function = {"name": call.name, "arguments": call.arguments}
        return {
            **json.loads(call.extra or "{}"),
            "id": self._id(call.id),
            "type": "function",
            "function": function,
        }

    def _id(self, call_id: str) -> str:
        if "long ids" not in self._refused or _SHORT_ID.fullmatch(call_id):
            return call_id
        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]

    def _tool(self, tool: ToolSpec) -> dict[str, object]:
        schema = inlined(tool.parameters)
        schema = with_bounds_in_words(schema) if self.drops_bounds else schema
        return {"type": "function", "function": {**vars(tool), "parameters": schema}}
