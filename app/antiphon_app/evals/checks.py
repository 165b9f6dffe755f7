"""Holds what happened in a turn against what a scenario expects."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from antiphon.messages import Message, ToolCall
from antiphon_app.evals.scenario import NO_CALL, Expectations

JUDGING = "You check an assistant's reply against one criterion. Answer only yes or no."

Judge = Callable[[list[Message]], Awaitable[str]]


@dataclass(frozen=True)
class Happened:
    reply: str
    tool_calls: tuple[ToolCall, ...] = ()
    hung_up: bool = False
    first_audio_ms: float | None = None
    error: str | None = None
    transcript: str = ""
    trace: str | None = None  # the command that shows it


async def problems_with(happened: Happened, expected: Expectations, said: str, judge: Judge) -> list[str]:
    problems = list(_plain_problems(happened, expected))
    if expected.judge:
        question = (
            f"User: {said}\nAssistant: {happened.reply}\n\nCriterion: {expected.judge}\nIs the criterion met?"
        )
        verdict = await judge([Message("system", JUDGING), Message("user", question)])
        if not re.match(r"\W*yes\b", verdict, re.IGNORECASE):
            problems.append(f"the judge found that this does not hold: {expected.judge}")
    return problems


def _plain_problems(happened: Happened, expected: Expectations) -> Iterator[str]:
    if happened.error:
        yield f"the turn failed: {happened.error}"
    yield from (f"did not say {words!r}" for words in expected.says if not _holds(happened.reply, words))
    yield from (f"said {words!r}" for words in expected.never_says if _holds(happened.reply, words))
    made = ", ".join(f"{call.name} {call.arguments}" for call in happened.tool_calls)
    if expected.calls == NO_CALL and made:
        yield f"should call no tool, but called {made}"
    elif expected.calls not in (None, NO_CALL) and not any(
        _is(call, expected) for call in happened.tool_calls
    ):
        wanted = (
            f"{expected.calls} {json.dumps(expected.arguments, default=str) if expected.arguments else ''}"
        )
        yield f"should call {wanted.strip()}, but called {made or 'nothing'}"
    if happened.hung_up != expected.hangs_up:
        yield "hung up" if happened.hung_up else "did not hang up"
    if (most := expected.first_audio_ms) and not 0 <= (happened.first_audio_ms or -1) <= most:
        took = "never came" if happened.first_audio_ms is None else f"took {happened.first_audio_ms:.0f} ms"
        yield f"first audio {took}, and should be within {most:g} ms"


def _holds(reply: str, wanted: str) -> bool:
    """Whole words, whatever their case and the punctuation between them."""
    said = f" {_plain(reply)} "
    options = map(_plain, wanted.split("|"))
    return any((f" {words} " if words.isascii() else words) in said for words in options if words)


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", re.sub(r"['’]", "", text.casefold())))


def _is(call: ToolCall, expected: Expectations) -> bool:
    given = json.loads(call.arguments) if call.is_well_formed else {}
    return call.name == expected.calls and all(
        name in given and (given[name] == value or _plain(str(given[name])) == _plain(str(value)))
        for name, value in expected.arguments.items()
    )
