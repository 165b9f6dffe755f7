"""Replies from vLLM, or any server with OpenAI's chat route."""

import asyncio
import contextlib
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Sequence

import aiohttp

from antiphon.engines.capabilities import Capabilities
from antiphon.engines.protocols import Llm, ToolSpec
from antiphon.engines.remote.chat_stream import Completion, frames
from antiphon.engines.remote.http import RefusalError, Route
from antiphon.engines.runtime.opening import Opened, Resources
from antiphon.errors import ContextOverflowError, EngineError
from antiphon.messages import Message, ToolCall
from antiphon.settings import LlmSettings

OVERFLOW = re.compile(
    r'maximum (context|model) length|"param":\s*"input_tokens"'  # vLLM
    r"|exceed_context_size_error|exceeds the available context size"  # llama.cpp
    r"|context_length_exceeded"  # OpenAI
)
LINGER_S = 0.1  # for the bytes after [DONE], without which the connection cannot be used again
REQUESTS_REMEMBERED = 1024


async def open_llm(settings: LlmSettings, resources: Resources) -> Opened[Llm]:
    llm = await resources.stack.enter_async_context(contextlib.aclosing(RemoteLlm(settings)))
    return Opened(llm, settings.model, "remote", Capabilities(prefills=settings.engine == "vllm"))


class RemoteLlm:
    def __init__(self, settings: LlmSettings) -> None:
        self._settings = settings
        self._route = Route("llm", settings, "chat/completions")
        self._asked: deque[int] = deque(maxlen=REQUESTS_REMEMBERED)

    async def stream(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[str | ToolCall, None]:
        body = _encode(self._request(messages, tools))
        private = [message.text for message in messages]
        private += [call.arguments for message in messages for call in message.tool_calls]
        self._asked.append(_fingerprint(messages, tools))
        completion = Completion()
        try:
            async with self._route.post(body, "application/json", private) as response:
                if response.content_type == "text/html":
                    raise self._route.failure("answered with a web page; check that llm.base_url ends in /v1")
                async with contextlib.aclosing(frames(response.content.iter_any())) as payloads:
                    async for payload in payloads:
                        if payload == "[DONE]":
                            completion.finish_reason = completion.finish_reason or "stop"
                            break
                        if text := self._read(payload, completion, private):
                            yield text
                with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                    await asyncio.wait_for(response.content.read(), LINGER_S)
        except RefusalError as error:
            if OVERFLOW.search(error.body):
                problem = "found the prompt too long for its model; lower llm.context_tokens"
                raise ContextOverflowError(str(self._route.failure(problem))) from None
            raise
        if completion.finish_reason in (None, "abort", "error"):
            raise self._route.failure("ended its stream before the reply was complete; see the server's log")
        for call in completion.tool_calls():
            yield call

    async def prefill(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> None:
        """Has vLLM read a history that was trimmed or edited, which its prefix cache would otherwise miss.

        One that has only grown by the server's own reply is in that cache already.
        """
        if self._settings.engine != "vllm" or _fingerprint(messages[:-1], tools) in self._asked:
            return
        if messages and messages[-1].role != "user":  # some templates write the last reply differently
            messages = [*messages, Message("user", "")]
        request = self._request(messages, tools) | {"max_tokens": 1}
        with contextlib.suppress(EngineError):  # the next turn meets the same fault, and reports it
            async with self._route.post(_encode(request), "application/json", ()) as response:
                await response.read()

    async def aclose(self) -> None:
        await self._route.aclose()

    def _request(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> dict[str, object]:
        settings = self._settings
        request: dict[str, object] = {
            "messages": [_encode_message(message) for message in messages],
            "temperature": settings.temperature,
            "max_tokens": settings.max_tokens,  # bounds a server that misses an abort
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if settings.model:
            request["model"] = settings.model
        if tools:
            request["tools"] = [_encode_tool(tool) for tool in tools]
        if settings.engine == "vllm":  # each family of chat templates has its own word for it
            request["chat_template_kwargs"] = {"enable_thinking": False, "thinking": False}
        return request | settings.extra_body

    def _read(self, payload: str, completion: Completion, private: Sequence[str]) -> str:
        try:
            chunk = json.loads(payload)
            if chunk.get("error") or chunk.get("object") == "error":
                raise self._route.refusal(payload, private)
            return completion.add(chunk)
        except (ValueError, AttributeError, TypeError, LookupError):
            raise self._route.failure("sent a malformed chat completion; see the server's log") from None


def _fingerprint(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> int:
    return hash((*messages, *(tool.name for tool in tools)))


def _encode(request: dict[str, object]) -> bytes:
    """Half of a surrogate pair would make a server refuse this turn and every later one."""
    return json.dumps(request, ensure_ascii=False).encode(errors="replace")


def _encode_message(message: Message) -> dict[str, object]:
    encoded: dict[str, object] = {"role": message.role, "content": message.text}
    if message.tool_calls:
        encoded["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.answers:
        encoded["tool_call_id"] = message.answers
    return encoded


def _encode_tool(tool: ToolSpec) -> dict[str, object]:
    function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {"type": "function", "function": function}
