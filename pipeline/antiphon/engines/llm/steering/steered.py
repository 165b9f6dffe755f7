"""The embedded LLM, with its calls checked and its limits admitted."""

import json
import math
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from antiphon.engines.llm.steering.arguments import check_arguments, question_for
from antiphon.engines.llm.steering.intent import Intents
from antiphon.engines.llm.steering.numbers import in_digits, seconds_in
from antiphon.engines.llm.steering.plan import BEARS_ON, CANNOT, Plan, plan_reply
from antiphon.engines.protocols import ToolSpec
from antiphon.engines.runtime.job import note
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.messages import Message, ToolCall

if TYPE_CHECKING:
    from antiphon.engines.llm.embedded.engine import EmbeddedLlm

COULD_NOT = "Sorry, I couldn't"  # or the model makes up the result that a failed tool did not give
FAINT_BEARING = 0.12  # enough for a tool whose argument is in the turn
CERTAIN_CALL = 100  # added to the logit of the token that opens one


class SteeredLlm:
    def __init__(self, llm: "EmbeddedLlm", intents: Intents, scheduler: Scheduler) -> None:
        self.prefill = llm.prefill
        self._llm = llm
        self._intents = intents
        self._scheduler = scheduler

    async def stream(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[str | ToolCall, None]:
        plan = await self._scheduler.run(partial(plan_reply, messages, tools, self._intents))
        if messages[-1].role != "user":  # a tool has answered, so the reply is about that
            has_failed = messages[-1].role == "tool" and messages[-1].text.startswith("Error:")
            plan = replace(
                plan, call_bias=0, opening=COULD_NOT if has_failed else "", answer="", is_asked_again=False
            )
        if plan.answer:
            note(steered="answered")
            yield plan.answer
            return
        if plan.is_asked_again and (calls := await self._new_calls(plan, messages, tools)):
            note(steered="called again")
            for call in calls:
                yield call
            return
        has_replied = False
        if tools and plan.call_bias > -math.inf:
            async with aclosing(self._llm.stream(messages, tools, call_bias=plan.call_bias)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, ToolCall):
                        piece = _vetted(piece, plan, messages, tools) or ""
                    elif plan.opening and not has_replied:
                        break
                    has_replied = has_replied or isinstance(piece, ToolCall) or bool(piece.strip())
                    if has_replied and piece:
                        yield piece
        if not has_replied:
            if plan.opening:
                note(steered="cannot" if plan.opening == CANNOT else "opened")
            async with aclosing(self._llm.stream(messages, tools, plan.opening, -math.inf)) as pieces:
                async for piece in pieces:
                    yield piece

    async def _new_calls(
        self, plan: Plan, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> list[ToolCall]:
        """Makes the model write calls, and keeps those that ask for something new.

        Once it has seen a tool's answer, it would rather invent the next one than call the tool again.
        """
        calls = []
        async with aclosing(self._llm.stream(messages, tools, call_bias=CERTAIN_CALL)) as pieces:
            async for piece in pieces:
                if isinstance(piece, ToolCall):
                    call = _vetted(piece, plan, messages, tools)
                    if not (isinstance(call, ToolCall) and _is_new(call, plan.turn, messages)):
                        break
                    calls.append(call)
                elif piece.strip():
                    break
        return calls


def _is_new(call: ToolCall, turn: str, messages: Sequence[Message]) -> bool:
    """Whether it gives its tool a new value from `turn`. Speaking of a booking must not make another."""
    earlier = [made for message in messages for made in message.tool_calls if made.name == call.name]
    had = set().union(*map(_value_words, earlier))
    said = _words(in_digits(turn)) | ({f"{seconds:.0f}"} if (seconds := seconds_in(turn)) else set())
    return bool((_value_words(call) - had) & said)


def _value_words(call: ToolCall) -> set[str]:
    return _words(" ".join(map(str, json.loads(call.arguments).values()))) if call.is_well_formed else set()


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower().replace(",", "")))


def _vetted(
    call: ToolCall, plan: Plan, messages: Sequence[Message], tools: Sequence[ToolSpec]
) -> ToolCall | str | None:
    """The call as it should be made; or a question for what it lacks; or nothing, if it was uncalled for."""
    if (tool := next((tool for tool in tools if tool.name == call.name), None)) is None:
        return None
    known = "\n".join(message.text for message in messages)
    checked = check_arguments(call, tool, plan.turn, plan.request, known)
    bearing = plan.bearings[call.name]
    is_nearest = bearing >= max(plan.bearings.values()) - FAINT_BEARING / 2
    is_wanted = (
        bearing >= (BEARS_ON - FAINT_BEARING / 2 if is_nearest else BEARS_ON)
        or (checked.is_fresh and (call.name in plan.follows or (is_nearest and bearing >= FAINT_BEARING)))
        or (checked.missing and call.name in plan.follows and plan.opening != CANNOT)
        or (messages[-1].role == "tool" and not checked.missing)
    )
    if not is_wanted or _is_a_repeat(checked.call, messages):
        note(steered=f"dropped {call.name}")
        return None
    if checked.missing:
        note(steered=f"asked for {checked.missing}")
        return f" {question_for(checked.missing)}"
    return checked.call


def _is_a_repeat(call: ToolCall, messages: Sequence[Message]) -> bool:
    """Of one that has already been made in this turn."""
    for message in reversed(messages):
        if message.role == "user":
            break
        if any((made.name, made.arguments) == (call.name, call.arguments) for made in message.tool_calls):
            return True
    return False
