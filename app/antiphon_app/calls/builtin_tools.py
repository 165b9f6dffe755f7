"""The tools that `tools.builtin` switches on."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import Field

from antiphon.tools.functions import function_tool
from antiphon.tools.toolbox import Tool, ToolError
from antiphon_app.api.events import Event, ReplyEnded
from antiphon_app.calls.call import Call, current_call

MOST_TIMERS = 10
SPEED_STEP, SLOWEST, FASTEST = 1.2, 0.6, 1.8
TIMER_DONE = "Your timer is done."

_FAREWELL = re.compile(
    r"\b(good ?bye|bye|see you|good ?night|farewell|talk (to you )?(later|soon)|hang up|end (the|this) call"
    r"|that('s| is| will be|'ll be) (all|everything|it for)|have a (good|nice|great) (day|night|one|evening))"
    r"( then| now| for now| for today| today| later| soon| tomorrow| please)?\s*([.,!]|\Z)",
    re.IGNORECASE,
)
_ONLY_MENTIONS_ONE = re.compile(
    r"\?\W*\Z|\b(don't|can't|not|before|never|say|says|saying|said|word|song|mean|means)\b", re.IGNORECASE
)
_ENDS_IN_GOODBYE = re.compile(  # as a clause of its own
    r"(\A|[.,!] ?)(ok |okay )?(good ?bye|bye|bye[- ]bye)( then| now| for now)?[.! ]*\Z", re.IGNORECASE
)


def builtin_tools(names: Iterable[str], is_english: bool) -> list[Tool]:
    async def end_call() -> str:
        """Hang up the call, when the user says goodbye or bye."""
        session = current_call()._session
        if is_english and not is_a_farewell(_last_said(current_call(), "user")):
            return "The user has not said goodbye, so the call goes on."
        session.hang_up()
        return "Say goodbye."

    functions: dict[str, list[Callable[..., object]]] = {
        "end_call": [end_call],
        "timers": [set_timer, cancel_timers],
        "repeat": [repeat_that],
        "speed": [speak_slower, speak_faster],
    }
    return [function_tool(function) for name in dict.fromkeys(names) for function in functions[name]]


def hang_up_after_goodbye(event: Event, call: Call) -> None:
    """A small model often answers a plain goodbye without calling `end_call`."""
    if not (isinstance(event, ReplyEnded) and event.outcome == "completed" and "end_call" in call.tools):
        return
    if _ENDS_IN_GOODBYE.search(said := _last_said(call, "user")) and is_a_farewell(said):
        call._session.hang_up()


def is_a_farewell(text: str) -> bool:
    """A wrong hang-up is worse than a missed one, so the model's word is not enough."""
    text = text.replace("’", "'")
    is_a_request = re.search(r"\b(can|could|would) you (please )?(hang up|end the call)", text, re.IGNORECASE)
    return bool(is_a_request or (_FAREWELL.search(text) and not _ONLY_MENTIONS_ONE.search(text)))


async def set_timer(seconds: Annotated[int, Field(ge=1, le=86_400)]) -> str:
    """Set a countdown timer."""
    call = current_call()
    timers, timer = call._timers, object()
    if len(timers) >= MOST_TIMERS:
        raise ToolError(f"{MOST_TIMERS} timers are running already.")

    def ring() -> None:
        if timer in timers:
            timers.remove(timer)
            call._session.say(TIMER_DONE)

    timers.add(timer)
    call._session.call_later(seconds, ring)
    return "The timer is running."


async def cancel_timers() -> str:
    """Cancel or stop the timers."""
    timers = current_call()._timers
    count = len(timers)
    timers.clear()
    return "The timer is cancelled." if count else "No timer was running."


async def repeat_that() -> str:
    """Repeat what you said, or say that again."""
    said = _last_said(current_call(), "assistant")
    return f"Say exactly this again: {said}" if said else "You have not said anything yet."


async def speak_slower() -> str:
    """Speak more slowly."""
    return _change_speed(1 / SPEED_STEP)


async def speak_faster() -> str:
    """Speak faster."""
    return _change_speed(SPEED_STEP)


def _change_speed(factor: float) -> str:
    call = current_call()
    if not call._session.engines.tts.capabilities.voice.changes_speed:
        raise ToolError("this voice has only one speed.")
    call.speed = round(min(max(call.speed * factor, SLOWEST), FASTEST), 2)
    return f"You now speak {'faster' if factor > 1 else 'more slowly'}."


def _last_said(call: Call, role: str) -> str:
    return next(
        (one.text for one in reversed(call._session.conversation) if one.role == role and one.text), ""
    )
