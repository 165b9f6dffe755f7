"""A user's own async generator in the language model's place."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any

from antiphon.engines.protocols import Llm, ToolSpec
from antiphon.engines.resilience.deadline import Deadline
from antiphon.engines.resilience.failover import Candidate, Failover
from antiphon.engines.resilience.resilient import ResilientLlm
from antiphon.engines.runtime.job import current_job
from antiphon.errors import ConfigError, EngineError
from antiphon.messages import Message, ToolCall
from antiphon.settings import FaultSettings
from antiphon_app.calls.call import acting_for

DEADLINES = 3  # the function's own, the model's and its fallback's, which may pass one after another

ReplyFunction = Callable[..., AsyncIterable[str | ToolCall]]


def current_call_id() -> str:
    """The id of the call that a tool or a reply function is working for."""
    if not (call_id := current_job().call_id or getattr(acting_for.get(None), "id", None)):
        raise LookupError("current_call_id() works only inside a tool or a reply function")
    return call_id


class Model:
    """The configured language model, with the call's tools, as a reply function is given it."""

    def __init__(self, llm: Llm, tools: Sequence[ToolSpec], streams: AsyncExitStack) -> None:
        self._llm = llm
        self._tools = tools
        self._streams = streams

    def __call__(self, messages: Sequence[Message], context: str = "") -> AsyncIterator[str | ToolCall]:
        """Its reply to `messages`. `context` is for it to read, and stays out of the call's history."""
        stream = self._llm.stream(_with_context(messages, context) if context else messages, self._tools)
        self._streams.push_async_callback(stream.aclose)  # so that an interruption stops the model too
        return stream


def _with_context(messages: Sequence[Message], context: str) -> list[Message]:
    """It goes with the newest question. In the system prompt it would empty the prefix cache every turn."""
    asked = max((at for at, message in enumerate(messages) if message.role == "user"), default=None)
    if asked is None:
        return [*messages, Message("user", context)]
    question = replace(messages[asked], text=f"{context}\n\n{messages[asked].text}")
    return [*messages[:asked], question, *messages[asked + 1 :]]


@dataclass(frozen=True)
class Replier:
    """A reply function as an `Llm`."""

    function: ReplyFunction
    speculate: bool
    uses_model: bool
    llm: ResilientLlm | None = None

    @classmethod
    def of(cls, function: ReplyFunction, speculate: bool) -> "Replier":
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise ConfigError(
                "a reply function is an async generator; write `async def`, and `yield` its text"
            )
        parameters = inspect.signature(function).parameters.values()
        needed = sum(parameter.default is parameter.empty for parameter in parameters)
        if needed not in (1, 2):
            raise ConfigError("a reply function takes (messages), or (messages, model) to use the model")
        return cls(function, speculate, uses_model=needed == 2)

    def in_front_of(self, llm: ResilientLlm, faults: FaultSettings) -> ResilientLlm:
        deadline = Deadline("reply", DEADLINES * faults.llm_deadline_s, "faults.llm_deadline_s")
        capabilities = replace(llm.capabilities, speculates=self.speculate, repeatable=False)
        return ResilientLlm(Failover(Candidate("reply", replace(self, llm=llm), deadline, capabilities)))

    async def stream(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[str | ToolCall, None]:
        async with AsyncExitStack() as streams:
            model = [Model(self.llm, tools, streams)] if self.llm else []
            written: Any = self.function(list(messages), *model)
            if hasattr(written, "aclose"):
                streams.push_async_callback(written.aclose)
            async for piece in written:
                if not isinstance(piece, str | ToolCall):
                    raise EngineError(f"the reply function yielded a {type(piece).__name__}; yield text")
                yield piece

    async def prefill(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> None:
        if self.llm:
            await self.llm.prefill(messages, tools)
