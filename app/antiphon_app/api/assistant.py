"""The assistant as a user builds it: settings, and then whatever is their own."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    aclosing,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar, overload

import structlog

from antiphon.config import load_settings
from antiphon.engines.loader import OwnEngines
from antiphon.engines.protocols import Asr, Llm, StreamingAsr, Tts, TurnDetector
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.errors import ConfigError
from antiphon.messages import Message
from antiphon.tools.functions import function_tool
from antiphon.tools.toolbox import Filler, Tool
from antiphon_app import startup
from antiphon_app.api.asking import Answer, prepare
from antiphon_app.api.conversation import ConversationManager
from antiphon_app.api.events import Event
from antiphon_app.api.observers import Observer, Observers
from antiphon_app.api.replying import Replier, ReplyFunction
from antiphon_app.api.tracebacks import shorten_tracebacks
from antiphon_app.calls.call import Call
from antiphon_app.calls.program import Hook, Program
from antiphon_app.logs import configure_logs
from antiphon_app.server.admission import Admission
from antiphon_app.server.running import serve

T = TypeVar("T")
E = TypeVar("E", bound=Event)
F = TypeVar("F", bound=Callable[..., object])
H = TypeVar("H", bound=Hook)
R = TypeVar("R", bound=ReplyFunction)


class Assistant:
    """A voice assistant. Nothing loads until it is served, asked, or entered with `with` or `async with`."""

    _is_only_defining = False

    def __init__(
        self,
        *configs: str | os.PathLike[str],
        instructions: str | None = None,
        greeting: str | None = None,
        settings: Mapping[str, object] | None = None,
        asr: Asr | StreamingAsr | None = None,
        llm: Llm | None = None,
        tts: Tts | None = None,
        turn: TurnDetector | None = None,
    ) -> None:
        """`configs` are files or profiles, as for `--config`; `settings` is like `{"tts.speed": 1.1}`."""
        shorten_tracebacks()
        said = {"llm.system_prompt": instructions, "llm.greeting": greeting}
        values = {**(settings or {}), **{key: text for key, text in said.items() if text is not None}}
        self._settings = load_settings([os.fspath(config) for config in configs], values=values)
        for stage, engine, method in (
            (
                "asr",
                asr,
                "stream" if hasattr(asr, "stream") and not hasattr(asr, "transcribe") else "transcribe",
            ),
            ("llm", llm, "stream"),
            ("tts", tts, "stream"),
            ("turn", turn, "score"),
        ):
            if engine is not None and (isinstance(engine, type) or not hasattr(engine, method)):
                raise ConfigError(f"{stage}= takes an object with a {method}() method; see docs/library.md")
        self._own = OwnEngines(asr, llm, tts, turn)
        self._replier: Replier | None = None
        self._tools: list[Tool] = []
        self._observers: list[Observer] = []
        self._hooks: list[Hook] = []
        self._live: list[tuple[startup.Runtime, asyncio.AbstractEventLoop]] = []
        self._serving: tuple[Admission, asyncio.AbstractEventLoop] | None = None
        self._starts = 0
        self._entered: startup.Runtime | None = None
        self._exit = AsyncExitStack()
        self._runner: asyncio.Runner | None = None  # holds the event loop during a plain `with`

    @overload
    def tool(
        self, function: F, /, *, name: str | None = None, filler: str = "", filler_after_s: float = ...
    ) -> F: ...
    @overload
    def tool(
        self, /, *, name: str | None = None, filler: str = "", filler_after_s: float = ...
    ) -> Callable[[F], F]: ...
    def tool(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        filler: str = "",
        filler_after_s: float = 1.0,
    ) -> F | Callable[[F], F]:
        """Let the model call a typed function, plain or async. Its docstring says what it is for.

        A `filler` is said if it is still running after `filler_after_s`.
        """
        if function is None:
            return partial(self.tool, name=name, filler=filler, filler_after_s=filler_after_s)
        self._refuse_if_started()
        self._tools.append(
            replace(function_tool(function, name), filler=Filler(filler, filler_after_s) if filler else None)
        )
        return function

    def on_call(self, function: H, /) -> H:
        """Call a function, plain or async, with each Call as it opens. The greeting waits for it."""
        self._refuse_if_started()
        self._hooks.append(function)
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
        if self._is_only_defining:
            return
        with suppress(KeyboardInterrupt):
            self._block_on(self.serve_async, "await assistant.serve_async()")

    async def serve_async(self) -> None:
        """Take calls until a signal comes, or this is cancelled."""
        self._configure_logs()
        if (self._settings.server.workers or 1) > 1:
            raise ConfigError("server.workers is for `antiphon serve`; run several programs behind a proxy")
        self._serving = Admission(self._settings), asyncio.get_running_loop()
        try:
            await serve(self._serving[0], lambda _: self._running())
        finally:
            self._serving = None

    def dial(self, target: str, *, metadata: Mapping[str, Any] | None = None) -> Call:
        """Places a SIP call, from any thread but the one that is serving. Returns once it is answered."""
        _refuse_inside_a_loop("await assistant.dial_async(…)")
        dialling = self.dial_async(target, metadata=metadata)
        if self._serving:
            return asyncio.run_coroutine_threadsafe(dialling, self._serving[1]).result()
        return asyncio.run(dialling)

    async def dial_async(self, target: str, *, metadata: Mapping[str, Any] | None = None) -> Call:
        await asyncio.sleep(0)  # for a serve_async() that has only just been made a task
        while self._serving and self._serving[0].runtime is None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        if not (self._serving and (dial := self._serving[0].dial)):
            raise ConfigError("dial() needs sip.port to be set, and the assistant to be serving")
        return await dial(target, metadata or {})

    def ask(self, question: str | os.PathLike[str], *, aloud: bool = False) -> Answer:
        """One turn, in a call of its own. Text is answered in text unless `aloud`; a Path is a recording."""
        return self._block_on(partial(self.ask_async, question, aloud=aloud), "await assistant.ask_async(…)")

    async def ask_async(self, question: str | os.PathLike[str], *, aloud: bool = False) -> Answer:
        put = await prepare(question, aloud)
        async with self._running() as running:
            return await put(running)

    def conversation(
        self,
        *,
        metadata: Mapping[str, Any] | None = None,
        tools: Mapping[str, Callable[..., object]] | None = None,
        aloud: bool = False,
    ) -> ConversationManager:
        """A call with no socket, for `with` or `async with`. Each of `tools` replaces its namesake."""
        return ConversationManager(self._running, self._blocking_runner, metadata or {}, tools or {}, aloud)

    def complete(self, messages: str | Sequence[Message]) -> str:
        """The model's answer, outside any call and without tools. From a plain observer or tool too."""
        _refuse_inside_a_loop("await assistant.complete_async(…)")
        if loop := next((loop for _, loop in self._live if loop.is_running()), None):
            return asyncio.run_coroutine_threadsafe(self.complete_async(messages), loop).result()
        return self._block_on(partial(self.complete_async, messages), "")

    async def complete_async(self, messages: str | Sequence[Message]) -> str:
        here = next((runtime for runtime, loop in self._live if loop is asyncio.get_running_loop()), None)
        async with nullcontext(here) if here else self._running() as runtime:
            if runtime.model is None:
                raise ConfigError("complete() needs a model; have the reply function take (messages, model)")
            return await written_by(
                runtime.model, [Message("user", messages)] if isinstance(messages, str) else messages
            )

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

    @classmethod
    @contextmanager
    def _only_defining(cls) -> Iterator[None]:
        """Lets a program that ends in `serve()` be loaded for its assistant."""
        cls._is_only_defining = True
        try:
            yield
        finally:
            cls._is_only_defining = False

    def _blocking_runner(self) -> AbstractContextManager[asyncio.Runner]:
        _refuse_inside_a_loop("async with assistant.conversation()")
        return nullcontext(self._runner) if self._runner else asyncio.Runner()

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
            async with startup.start_runtime(self._settings, own, self._tools) as started:
                engines, observers = started.engines, Observers(self._observers)
                if replier and replier.uses_model:
                    engines = replace(engines, llm=replier.in_front_of(engines.llm, self._settings.faults))
                runtime = replace(
                    started,
                    engines=engines,
                    program=Program(tuple(self._hooks), (*started.program.listeners, *observers.listeners)),
                    model=None if own.llm is replier is not None else started.model,
                    observers_caught_up=observers.caught_up,
                )
                self._live.append(live := (runtime, asyncio.get_running_loop()))
                try:
                    async with (
                        observers.delivering()
                    ):  # inside the engines' lives, since they may use the model
                        yield runtime
                finally:
                    self._live.remove(live)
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


async def written_by(llm: Llm, messages: Sequence[Message]) -> str:
    """The whole of its reply. It waits for the cores behind every call."""
    with working_on(Job(lambda: Urgency.BACKGROUND)):
        async with aclosing(llm.stream(messages)) as pieces:
            return "".join([piece async for piece in pieces if isinstance(piece, str)]).strip()


def _refuse_inside_a_loop(instead: str) -> None:
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise ConfigError(f"this would block a running event loop; write `{instead}`")
