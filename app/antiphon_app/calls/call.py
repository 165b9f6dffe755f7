"""One call, as the user's program steers it."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self, cast
from weakref import WeakValueDictionary

from antiphon.call.keypad import KEYS
from antiphon.call.session import Session
from antiphon.engines.runtime.job import current_job
from antiphon.errors import AntiphonError, RequestError
from antiphon.tools.functions import function_tool
from antiphon.tools.toolbox import Tool
from antiphon.transport.protocol import TRANSFERRED, TelephoneLine

ToolChoice = str | Callable[..., object]

acting_for: "ContextVar[Call]" = ContextVar("call")  # in a hook or an observer, which have no job
_calls: "WeakValueDictionary[str, Call]" = WeakValueDictionary()


class CallEndedError(AntiphonError):
    """The program acted on a call that is over."""


def current_call() -> "Call":
    """The call that a tool, a reply function, a hook or an observer is working for."""
    if call := _calls.get(current_job().call_id or "") or acting_for.get(None):
        return call
    raise LookupError("current_call() works only inside a tool, a reply function, on_call or an observer")


def current_call_by_id(call_id: str) -> "Call":
    return _calls[call_id]


class Call:
    """Its properties may be set from any thread."""

    def __init__(self, session: Session, metadata: Mapping[str, Any]) -> None:
        self.state: dict[str, Any] = {}
        self._session = session
        self._metadata = dict(metadata)
        self._timers: set[object] = set()  # the built-in tool's
        self._loop = asyncio.get_running_loop()
        _calls[session.id] = self

    def __deepcopy__(self, _: object) -> Self:
        return self

    @property
    def id(self) -> str:
        return self._session.id

    @property
    def metadata(self) -> dict[str, Any]:
        """Only what can be trusted about the caller."""
        return self._metadata

    @property
    def has_ended(self) -> bool:
        return self._session.has_ended

    @property
    def instructions(self) -> str:
        return self._session.options.reply.instructions

    @instructions.setter
    def instructions(self, text: str) -> None:
        self._change("set instructions", lambda: self._reply_with(instructions=_text(text, "instructions")))

    @property
    def voice(self) -> str | None:
        return self._session.options.reply.voicing.voice or self._session.engines.tts.capabilities.voice.voice

    @voice.setter
    def voice(self, name: str | None) -> None:
        self._change("set voice", lambda: self._sound(name, self.speed))

    @property
    def speed(self) -> float:
        return self._session.options.reply.voicing.speed

    @speed.setter
    def speed(self, speed: float) -> None:
        if not 0.25 <= speed <= 4:
            raise AntiphonError("call.speed should be from 0.25 to 4")
        self._change("set speed", lambda: self._sound(self._session.options.reply.voicing.voice, speed))

    @property
    def tools(self) -> list[ToolChoice]:
        """The names of those on offer. Set it to names or functions; changing the list works too."""
        return _OfferedTools(self, (spec.name for spec in self._session.toolbox.specs))

    @tools.setter
    def tools(self, chosen: Iterable[ToolChoice]) -> None:
        toolbox = self._session.engines.tools.with_only(dict.fromkeys(map(self._tool, chosen)))
        self._change(
            "set tools", lambda: self._session.configure(replace(self._session.options, toolbox=toolbox))
        )

    async def say(self, text: str, interruptible: bool = True) -> bool:
        """Speaks `text` as it is, once nobody else is speaking. Returns whether it was heard to its end.

        In a reply function it returns at once, and the text follows that reply.
        """
        self._refuse_if_ended("say")
        ending = self._session.say(_text(text, "say()"), interruptible)
        return False if self._is_in_reply_function() else await asyncio.shield(ending)

    async def hang_up(self, text: str | None = None) -> None:
        """Says `text` to its end, and ends the call. With no text, a reply under way is heard first."""
        self._refuse_if_ended("hang up")
        self._session.stop_answering()
        if text:
            await self.say(text, interruptible=False)
        self._session.hang_up(at_once=bool(text) and not self._is_in_reply_function())
        if current_job().call_id != self.id:  # a tool or a reply function would be waiting for itself
            await self._session.ended()

    async def transfer(self, target: str) -> None:
        """Passes the caller to a number or a `sip:` address, once what is being said has been heard."""
        line, target = (
            self._line("be transferred", self._session.transport.capabilities.transfers),
            checked_target(target),
        )
        if not self._is_in_reply_function():
            await self._session.until_quiet()
        self._refuse_if_ended("transfer")
        # The carrier may close the line before it has answered.
        before, self._session.end_reason = self._session.end_reason, TRANSFERRED.code
        try:
            await line.transfer(target)
        except AntiphonError:
            self._session.end_reason = before
            raise
        self._session.hang_up(at_once=True, reason=TRANSFERRED.code)

    async def send_keys(self, keys: str) -> None:
        line = self._line("send keys", self._session.transport.capabilities.sends_keys)
        if not (_text(keys, "send_keys()") and KEYS.issuperset(keys)):
            raise AntiphonError("call.send_keys() takes digits, *, # and A to D")
        await line.send_keys(keys)

    def _line(self, what: str, can: bool) -> TelephoneLine:
        self._refuse_if_ended(what.replace("be transferred", "transfer"))
        if not can:
            name = self._session.transport.name
            raise AntiphonError(
                f"call {self.id} cannot {what}: this {name} line has no way to; see docs/telephone.md"
            )
        return cast(TelephoneLine, self._session.transport)

    def _is_in_reply_function(self) -> bool:
        return current_job().call_id == self.id and not current_job().is_tool

    def _tool(self, choice: ToolChoice) -> Tool:
        known = [*self._session.toolbox.tools, *self._session.engines.tools.tools]
        if tool := next((tool for tool in known if choice in (tool.spec.name, tool.function)), None):
            return tool
        if callable(choice):
            return function_tool(choice)
        names = ", ".join(sorted({tool.spec.name for tool in known})) or "none"
        raise AntiphonError(f"call.tools: there is no tool named {choice!r}; the tools are {names}")

    def _sound(self, voice: str | None, speed: float) -> None:
        try:
            self._reply_with(voicing=self._session.engines.tts.capabilities.voice.voicing(voice, speed))
        except RequestError as error:
            raise AntiphonError(f"call.{error.param}: {error}") from None

    def _reply_with(self, **changes: Any) -> None:
        options = self._session.options
        self._session.configure(replace(options, reply=replace(options.reply, **changes)))

    def _change(self, what: str, change: Callable[[], None]) -> None:
        """A plain function runs in a thread, and the call belongs to the event loop."""
        self._refuse_if_ended(what)
        if _running_loop() is self._loop:
            change()
        elif self._loop.is_running():
            asyncio.run_coroutine_threadsafe(_run(change), self._loop).result()
        else:  # between the turns of a blocking conversation
            self._loop.run_until_complete(_run(change))

    def _refuse_if_ended(self, what: str) -> None:
        if self.has_ended:
            raise CallEndedError(f"cannot {what}: call {self.id} has ended; check call.has_ended first")


class _OfferedTools(list[ToolChoice]):
    """Passes the usual changes to a list on to the call."""

    def __init__(self, call: Call, names: Iterable[str]) -> None:
        super().__init__(names)
        self._call = call

    def append(self, tool: ToolChoice) -> None:
        self.extend([tool])

    def extend(self, tools: Iterable[ToolChoice]) -> None:
        self._call.tools = [*self, *tools]
        self[:] = self._call.tools

    def remove(self, tool: ToolChoice) -> None:
        super().remove(self._call._tool(tool).spec.name)
        self._call.tools = self

    def clear(self) -> None:
        super().clear()
        self._call.tools = self


def checked_target(target: str) -> str:
    """Nothing that passes can break out of a SIP header or a carrier's markup."""
    target = _text(target, "transfer()").strip()
    if re.fullmatch(r"sips?:[\w.+~*%-]+@[\w.-]+(:\d{1,5})?(;[\w.=-]+)*", target, re.ASCII):
        return target
    if re.fullmatch(r"(tel:)?\+?[0-9*]{1,20}", number := re.sub(r"[ ().-]", "", target)):
        return number
    raise AntiphonError(
        f"{target[:80]!r} is neither a telephone number nor an address such as sip:ana@example.com"
    )


def _text(text: object, place: str) -> str:
    if not isinstance(text, str):
        raise AntiphonError(f"call.{place} takes text, not {type(text).__name__}")
    return text


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _run(change: Callable[[], None]) -> None:
    change()
