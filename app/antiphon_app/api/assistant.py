"""The assistant as a user builds it: settings, and then whatever is their own."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar, overload

import structlog

from antiphon.config import load_settings
from antiphon.engines.loader import OwnEngines
from antiphon.engines.protocols import Asr, Llm, Tts
from antiphon.errors import ConfigError
from antiphon.tools.functions import function_tool
from antiphon.tools.toolbox import Tool
from antiphon_app import startup
from antiphon_app.api.asking import Answer, prepare
from antiphon_app.api.events import Event
from antiphon_app.api.observers import Observer, observing
from antiphon_app.api.replying import Replier, ReplyFunction
from antiphon_app.api.tracebacks import shorten_tracebacks
from antiphon_app.logs import configure_logs
from antiphon_app.server.running import serve

T = TypeVar("T")
E = TypeVar("E", bound=Event)
F = TypeVar("F", bound=Callable[..., object])
R = TypeVar("R", bound=ReplyFunction)


class Assistant:
    """A voice assistant. Nothing loads until it is served, asked, or entered with `with` or `async with`."""

    def __init__(
        self,
        *configs: str | os.PathLike[str],
        instructions: str | None = None,
        greeting: str | None = None,
        settings: Mapping[str, object] | None = None,
        asr: Asr | None = None,
        llm: Llm | None = None,
        tts: Tts | None = None,
    ) -> None:
        """`configs` are files or profiles, as for `--config`; `settings` is like `{"tts.speed": 1.1}`."""
        shorten_tracebacks()
        said = {"llm.system_prompt": instructions, "llm.greeting": greeting}
        values = {**(settings or {}), **{key: text for key, text in said.items() if text is not None}}
        self._settings = load_settings([os.fspath(config) for config in configs], values=values)
        for stage, engine, method in (
            ("asr", asr, "transcribe"),
            ("llm", llm, "stream"),
            ("tts", tts, "stream"),
        ):
            if engine is not None and (isinstance(engine, type) or not hasattr(engine, method)):
                raise ConfigError(f"{stage}= takes an object with a {method}() method; see docs/library.md")
        self._own = OwnEngines(asr, llm, tts)
        self._replier: Replier | None = None
        self._tools: list[Tool] = []
        self._observers: list[Observer] = []
        self._starts = 0
        self._entered: startup.Runtime | None = None
        self._exit = AsyncExitStack()
        self._runner: asyncio.Runner | None = None  # holds the event loop during a plain `with`

    @overload
    def tool(self, function: F, /, *, name: str | None = None) -> F: ...
    @overload
    def tool(self, /, *, name: str | None = None) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
        """Let the model call a typed function, plain or async. Its docstring says what it is for."""
        if function is None:
            return partial(self.tool, name=name)
        self._refuse_if_started()
        self._tools.append(function_tool(function, name))
        return function

    @overload
    def reply(self, function: R, /, *, speculate: bool = False) -> R: ...
    @overload
    def reply(self, /, *, speculate: bool = False) -> Callable[[R], R]: ...
    def reply(self, function: R | None = None, /, *, speculate: bool = False) -> R | Callable[[R], R]:
        """Write the replies with an async generator of `(messages)`, or of `(messages, model)`.

        With `speculate` it starts while the user may yet go on, and so must have no side effects.
        """
        if function is None:
            return partial(self.reply, speculate=speculate)
        self._refuse_if_started()
        self._replier = Replier.of(function, speculate)
        return function

    @overload
    def on(self, kind: type[E], /) -> Callable[[Callable[[E], T]], Callable[[E], T]]: ...
    @overload
    def on(self, first: type[Event], second: type[Event], /, *more: type[Event]) -> Callable[[F], F]: ...
    def on(self, *kinds: type[Event]) -> Callable[[Any], Any]:
        """Call a function, plain or async, with each event of these kinds. `Event` is every kind."""
        if not kinds or not all(isinstance(kind, type) and issubclass(kind, Event) for kind in kinds):
            raise ConfigError("on() takes kinds of event, as in @assistant.on(ReplyEnded)")

        def add(function: F) -> F:
            self._refuse_if_started()
            self._observers.append(Observer(function, kinds))
            return function

        return add

    def serve(self) -> None:
        """Take calls, as `antiphon serve` does, until Ctrl-C or SIGTERM."""
        with suppress(KeyboardInterrupt):
            self._block_on(self.serve_async, "await assistant.serve_async()")

    async def serve_async(self) -> None:
        """Take calls until a signal comes, or this is cancelled."""
        self._configure_logs()
        await serve(self._settings, lambda _: self._running())

    def ask(self, question: str | os.PathLike[str], *, aloud: bool = False) -> Answer:
        """One turn, in a call of its own. Text is answered in text unless `aloud`; a Path is a recording."""
        return self._block_on(partial(self.ask_async, question, aloud=aloud), "await assistant.ask_async(…)")

    async def ask_async(self, question: str | os.PathLike[str], *, aloud: bool = False) -> Answer:
        put = await prepare(question, aloud)
        async with self._running() as running:
            return await put(running)

    async def __aenter__(self) -> Self:
        """Load the engines once, for everything that is asked or served inside."""
        self._refuse_if_started()
        self._entered = await self._exit.enter_async_context(self._start())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._entered = None
        await self._exit.aclose()

    def __enter__(self) -> Self:
        self._refuse_if_started()
        _refuse_inside_a_loop("async with assistant")
        with ExitStack() as stack:
            runner = stack.enter_context(asyncio.Runner())
            runner.run(self.__aenter__())
            self._runner = runner
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._runner
        runner, self._runner = self._runner, None
        with runner:
            runner.run(self.__aexit__())

    def _running(self) -> AbstractAsyncContextManager[startup.Runtime]:
        return nullcontext(self._entered) if self._entered else self._start()

    @asynccontextmanager
    async def _start(self) -> AsyncIterator[startup.Runtime]:
        self._configure_logs()
        replier, own = self._replier, self._own
        if replier and not replier.uses_model:
            own = replace(own, llm=replier)  # so that no model is loaded
        self._starts += 1
        try:
            async with (
                observing(self._observers) as watch,
                startup.start_runtime(self._settings, own, self._tools) as started,
            ):
                engines = started.engines
                if replier and replier.uses_model:
                    engines = replace(engines, llm=replier.in_front_of(engines.llm, self._settings.faults))
                yield replace(started, engines=engines, watch=watch)
        finally:
            self._starts -= 1

    def _block_on(self, work: Callable[[], Coroutine[Any, Any, T]], instead: str) -> T:
        _refuse_inside_a_loop(instead)
        return self._runner.run(work()) if self._runner else asyncio.run(work())

    def _refuse_if_started(self) -> None:
        if self._starts:
            raise ConfigError("the assistant has already started; set it up before it is served or entered")

    def _configure_logs(self) -> None:
        """Left as it comes, structlog would print what people say."""
        if not structlog.is_configured():
            configure_logs(self._settings.log)


def _refuse_inside_a_loop(instead: str) -> None:
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise ConfigError(f"this would block a running event loop; write `{instead}`")
