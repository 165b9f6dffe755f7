"""What stands between a call and any built-in LLM: a prompt that it will take, and a check on its reply."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime
from typing import cast

from antiphon.engines.llm.alternating import alternating
from antiphon.engines.llm.clock import with_clock
from antiphon.engines.llm.speakable import speakable
from antiphon.engines.llm.tool_markup import CallReader
from antiphon.engines.protocols import Llm, Prefills, ToolSpec
from antiphon.engines.runtime.job import current_job
from antiphon.errors import EngineError
from antiphon.messages import Message, ToolCall


class GuardedLlm:
    def __init__(self, inner: Llm, tells_time: bool) -> None:
        self._inner = inner
        self._tells_time = tells_time

    async def stream(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[str | ToolCall, None]:
        """Calls that were written as text become calls. An empty reply is an error, so it is tried again."""
        is_silent, was_call_dropped = not _has_spoken_this_turn(messages), False
        async with aclosing(self._parted(self._prompt(alternating(messages)), tools)) as pieces:
            async for piece in pieces:
                if isinstance(piece, ToolCall) and not tools:
                    was_call_dropped = True
                elif not is_silent or isinstance(piece, ToolCall) or piece.strip():
                    is_silent = False
                    yield piece
        if is_silent:
            raise _silence(was_call_dropped)

    async def prefill(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> None:
        prompt = self._prompt(alternating(messages, asks_for_reply=False))
        await cast(Prefills, self._inner).prefill(prompt, tools)

    def _prompt(self, messages: list[Message]) -> list[Message]:
        return with_clock(messages, datetime.now().astimezone()) if self._tells_time else messages

    async def _parted(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> AsyncGenerator[str | ToolCall, None]:
        reader = CallReader()
        async with aclosing(speakable(self._inner.stream(messages, tools))) as pieces:
            async for piece in pieces:
                for part in reader.read(piece) if isinstance(piece, str) else [piece]:
                    yield part
        for part in reader.finish():
            yield part


def _has_spoken_this_turn(messages: Sequence[Message]) -> bool:
    """After "Goodbye" and a tool that went well, a model may rightly have nothing to add."""
    match messages:
        case [*_, Message(role="assistant", text=said), Message(role="tool", text=result)]:
            return bool(said) and not result.startswith("Error")
    return False


def _silence(was_call_dropped: bool) -> EngineError:
    if was_call_dropped:
        problem = "wrote only a tool call that could not be used; choose an llm.model that is better at tools"
    elif "thinking_ms" in current_job().notes:
        problem = "thought, but never answered; raise llm.max_tokens, or turn its thinking off"
    else:
        problem = "gave an empty reply; check llm.model and llm.system_prompt"
    error = EngineError(f"llm: the model {problem}")
    error.blames_request = True
    return error
