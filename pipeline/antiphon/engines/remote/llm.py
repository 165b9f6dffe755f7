"""Replies from vLLM, or any server with OpenAI's chat route."""

import asyncio
import contextlib
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Sequence

import aiohttp
import structlog

from antiphon.engines.capabilities import Capabilities
from antiphon.engines.protocols import Llm, ToolSpec
from antiphon.engines.remote.chat_stream import Completion, frames
from antiphon.engines.remote.dialect import Dialect
from antiphon.engines.remote.discovery import Ollama, context_of
from antiphon.engines.remote.http import RefusalError, Route, read_body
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
LONGEST_CONTEXT = 32_768  # unless the settings ask for more: hours of talk, all paid for at every turn

log = structlog.get_logger()


async def open_llm(settings: LlmSettings, resources: Resources) -> Opened[Llm]:
    llm = await resources.stack.enter_async_context(contextlib.aclosing(RemoteLlm(settings)))
    context = await context_of(settings)
    if context is None and await (ollama := Ollama(settings)).is_the_server():
        context, llm.dialect.drops_bounds = await ollama.context(), True
        resources.stack.callback(asyncio.create_task(ollama.keep_warm()).cancel)
        if (settings.context_tokens or 0) > context:
            log.warning(
                f"Ollama cuts a prompt short at {context} tokens, so that is used in place of "
                "llm.context_tokens; start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
            )
    elif settings.context_tokens:
        context = None
    context = context and min(context, settings.context_tokens or LONGEST_CONTEXT)
    capabilities = Capabilities(prefills=settings.engine == "vllm", context_tokens=context)
    return Opened(llm, settings.model, "remote", capabilities)


class RemoteLlm:
    def __init__(self, settings: LlmSettings) -> None:
        self.dialect = Dialect(settings)
        self._settings = settings
        self._route = Route("llm", settings, "chat/completions")
        self._asked: deque[int] = deque(maxlen=REQUESTS_REMEMBERED)

    async def stream(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[str | ToolCall, None]:
        """A request that is refused for a field or a form that it can do without is sent again without."""
        while True:
            request = self.dialect.request(messages, tools)
            try:
                async with contextlib.aclosing(self._stream(_encode(request), messages, tools)) as pieces:
                    async for piece in pieces:
                        yield piece
                return
            except RefusalError as error:
                if not error.blames_request:
                    raise
                self.dialect.learn_from(error.body)
                if self.dialect.request(messages, tools) == request:
                    raise

    async def _stream(
        self, body: bytes, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> AsyncGenerator[str | ToolCall, None]:
        private = [message.text for message in messages]
        private += [call.arguments for message in messages for call in message.tool_calls]
        self._asked.append(_fingerprint(messages, tools))
        completion = Completion()
        try:
            async with self._route.post(body, "application/json", private) as response:
                if response.content_type == "text/html":
                    raise self._route.failure("answered with a web page; check that llm.base_url ends in /v1")
                async with contextlib.aclosing(frames(response.content.iter_any(), self._route)) as payloads:
                    async for payload in payloads:
                        if payload == "[DONE]":
                            completion.finish_reason = completion.finish_reason or "stop"
                            break
                        if text := self._read(payload, completion, private):
                            yield text
                with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                    await asyncio.wait_for(read_body(response), LINGER_S)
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
        request = self.dialect.request(messages, tools) | {"max_tokens": 1}
        with contextlib.suppress(EngineError):  # the next turn meets the same fault, and reports it
            async with self._route.post(_encode(request), "application/json", ()) as response:
                await read_body(response)

    async def aclose(self) -> None:
        await self._route.aclose()

    def _read(self, payload: str, completion: Completion, private: Sequence[str]) -> str:
        try:
            chunk = json.loads(payload)
            if chunk.get("error") or chunk.get("object") == "error":
                raise self._route.refusal(payload, private)
            return completion.add(chunk)
        except (ValueError, AttributeError, TypeError, LookupError, RecursionError):
            raise self._route.failure("sent a malformed chat completion; see the server's log") from None


def _fingerprint(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> int:
    return hash((*messages, *(tool.name for tool in tools)))


def _encode(request: dict[str, object]) -> bytes:
    """Half of a surrogate pair would make a server refuse this turn and every later one."""
    return json.dumps(request, ensure_ascii=False).encode(errors="replace")
