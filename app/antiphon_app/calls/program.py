"""Joins each new session to the user's program: its hooks, its observers, and the watch for silence."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog

from antiphon import events
from antiphon.call.session import Session
from antiphon.settings.call import CallSettings
from antiphon.tools.user_code import run_user_code
from antiphon_app.api.events import CallEnded, CallStarted, Event, UserSilent, made_public
from antiphon_app.calls.call import Call, CallEndedError, acting_for

CHECK_EVERY_S = 0.25

Hook = Callable[[Call], object]
Listener = Callable[[Event, Call], None]  # it must not block

log = structlog.get_logger()


@dataclass(frozen=True)
class Program:
    hooks: Sequence[Hook] = ()
    listeners: Sequence[Listener] = ()

    def attach(self, session: Session, settings: CallSettings, metadata: Mapping[str, Any]) -> Call:
        call = Call(session, metadata)

        def tell(event: Event | None) -> None:
            if event:
                for listener in self.listeners:
                    listener(event, call)

        def pass_on(event: events.Event | None) -> None:
            if event is None:
                tell(CallEnded(call.id, session.end_reason, session.conversation))
            elif self.listeners:
                tell(made_public(call.id, event))

        tell(CallStarted(call.id))
        session.watchers.append(pass_on)
        if self.listeners or settings.silence_prompts or settings.silence_goodbye is not None:
            session.watchers.append(_SilenceWatch(session, call, settings, tell).notice)
        if self.hooks:
            session.open_with(partial(self._open, session, call, settings.start_timeout_s))
        return call

    async def _open(self, session: Session, call: Call, timeout_s: float) -> None:
        acting_for.set(call)
        for hook in self.hooks:
            name = getattr(hook, "__name__", type(hook).__name__)
            try:
                await _within(timeout_s, session, asyncio.create_task(run_user_code(hook, call)))
            except CallEndedError:
                return
            except _TooSlowError:
                log.error(
                    f"on_call took over {timeout_s:g} s; speed it up, or raise call.start_timeout_s",
                    hook=name,
                )
                session.fail(f"the on_call hook {name} did not finish")
                return
            except Exception as error:
                log.error("on_call failed", hook=name, exc_info=error)
                session.fail(f"the on_call hook {name} failed")
                return


class _TooSlowError(Exception):
    pass


async def _within(seconds: float, session: Session, work: asyncio.Task[object]) -> None:
    """Time in which the program is speaking, or waiting to, does not count."""
    try:
        while not (await asyncio.wait([work], timeout=min(seconds, CHECK_EVERY_S)))[0]:
            if (seconds := seconds - CHECK_EVERY_S * (not session.has_lines)) <= 0:
                raise _TooSlowError
        work.result()
    finally:
        work.cancel()


class _SilenceWatch:
    def __init__(
        self, session: Session, call: Call, settings: CallSettings, tell: Callable[[Event], None]
    ) -> None:
        self._session = session
        self._call = call
        self._settings = settings
        self._tell = tell
        self._now = asyncio.get_running_loop().time
        self._count = 0
        self._since = self._now()
        session.call_later(settings.silence_s, self._check)

    def notice(self, event: events.Event | None) -> None:
        match event:
            case events.FinalTranscript(text=text) if text:
                self._count = 0
            case events.MessageAdded() if event.message.role == "user":
                self._count = 0
        if not (isinstance(event, events.TurnTraced) and event.record["outcome"] == "empty"):
            # A cough or a door is not somebody speaking.
            is_only_a_sound = isinstance(event, events.SpeechStarted | events.SpeechStopped)
            self._since = self._since if is_only_a_sound else self._now()

    def _check(self) -> None:
        left_s = self._since + self._settings.silence_s - self._now()
        if left_s <= 0 and self._session.is_idle:
            self._count, self._since, left_s = self._count + 1, self._now(), self._settings.silence_s
            self._tell(UserSilent(self._call.id, self._count))
            self._respond()
        self._session.call_later(max(left_s, CHECK_EVERY_S), self._check)

    def _respond(self) -> None:
        prompts, goodbye = self._settings.silence_prompts, self._settings.silence_goodbye
        if self._count <= len(prompts):
            self._session.say(prompts[self._count - 1])
        elif goodbye is not None:
            if goodbye:
                self._session.say(goodbye, interruptible=False)
            self._session.hang_up(reason="silence")
