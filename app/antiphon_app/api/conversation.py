"""A call with no socket, for a program's tests."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
)
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from antiphon.audio.files import read_speech
from antiphon.audio.pcm import CALL_RATE
from antiphon.errors import AntiphonError, EngineError
from antiphon.tools.functions import stand_in
from antiphon_app.calls.call import Call
from antiphon_app.simulate.asking import Answer
from antiphon_app.simulate.dialogue import Dialogue
from antiphon_app.startup import Runtime


class _Held:
    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue

    @property
    def call(self) -> Call:
        return self._dialogue.call

    @property
    def greeting(self) -> str:
        """All that the assistant said before the first turn."""
        return self._dialogue.opening

    async def ask_async(self, question: str | os.PathLike[str]) -> Answer:
        if isinstance(question, str) and not question.strip():
            raise AntiphonError("the question is empty; give some text, or the Path of a recording")
        said = (
            question
            if isinstance(question, str)
            else await asyncio.to_thread(read_speech, Path(question), CALL_RATE)
        )
        answer = await self._dialogue.take_turn(said)
        if answer.trace.get("outcome") == "failed":
            raise EngineError(answer.trace["error"])
        return answer


class Conversation(_Held):
    """What `with assistant.conversation()` gives."""

    def __init__(self, dialogue: Dialogue, runner: asyncio.Runner) -> None:
        super().__init__(dialogue)
        self._runner = runner

    def ask(self, question: str | os.PathLike[str]) -> Answer:
        """One turn: text, or the Path of a recording. It returns once the assistant has finished."""
        return self._runner.run(self.ask_async(question))


class AsyncConversation(_Held):
    """What `async with assistant.conversation()` gives."""

    ask = _Held.ask_async


@dataclass
class ConversationManager:
    running: Callable[[], AbstractAsyncContextManager[Runtime]]
    runner: Callable[[], AbstractContextManager[asyncio.Runner]]
    metadata: Mapping[str, Any]
    tools: Mapping[str, Callable[..., object]]
    aloud: bool

    async def __aenter__(self) -> AsyncConversation:
        self._async_exit = AsyncExitStack()
        return AsyncConversation(await self._async_exit.enter_async_context(self._dialogue()))

    async def __aexit__(self, *_: object) -> None:
        await self._async_exit.aclose()

    def __enter__(self) -> Conversation:
        with ExitStack() as stack:
            runner = stack.enter_context(self.runner())
            held = runner.run(self.__aenter__())
            stack.callback(lambda: runner.run(self.__aexit__()))
            self._exit = stack.pop_all()
        return Conversation(held._dialogue, runner)

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @asynccontextmanager
    async def _dialogue(self) -> AsyncIterator[Dialogue]:
        async with self.running() as runtime:
            stand_ins = [stand_in(function, name) for name, function in self.tools.items()]
            engines = replace(runtime.engines, tools=runtime.engines.tools.with_stand_ins(stand_ins))
            async with Dialogue(
                replace(runtime, engines=engines), self.metadata, self.aloud
            ).held() as dialogue:
                yield dialogue
            await runtime.observers_caught_up()
