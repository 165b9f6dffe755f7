"""Decides, from the conversation alone, how far to trust the model's next reply. This blocks briefly."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from antiphon.engines.llm.clock import plain_time, without_clock
from antiphon.engines.llm.excerpt import both_ends
from antiphon.engines.llm.steering.intent import Intents
from antiphon.engines.llm.steering.openings import abilities_if_asked, opening_for
from antiphon.engines.protocols import ToolSpec
from antiphon.messages import Message

# A turn's *pull* is its bearing on the nearest tool, plus this much of its log-odds of needing the outside.
OUTSIDE_WEIGHT, OUTSIDE_RANGE = 0.06, (-4, 2.5)
NO_CALL_BELOW = 0.1
NEUTRAL_PULL = 0.2
BIAS_PER_PULL, STRONGEST_BIAS = 25, 6  # added to the logit of the token that opens a call
BEARS_ON, SURELY_BEARS_ON = 0.36, 0.5

CANNOT = "Sorry, I can't"
HARDLY_OUTSIDE, SURELY_OUTSIDE = -1, 0.75
LONGEST_PLAIN_INSTRUCTIONS = 300  # characters; longer ones may well hold the answer
ALREADY_TOLD = 0.45  # the similarity of a statement that may answer the turn
STATEMENTS_READ = 12

_REFERS_BACK = re.compile(r"\b(another|again|same|as well|too)\b", re.IGNORECASE)
_LOOKS_BACK = re.compile(r"\b(was|were|did|had|thank(s| you) for)\b|^(is|are|has|have|does)\b", re.IGNORECASE)
_IS_NOT_AN_ORDER = re.compile(
    r"\b(don't|do not|never|not|no|forget it|why|if)\b|^how (do|can|does)", re.IGNORECASE
)


@dataclass(frozen=True)
class Plan:
    turn: str
    request: str  # the turn, after any that it completes
    bearings: dict[str, float]  # of the request on each tool
    follows: frozenset[str]  # the tools that the turn before called
    call_bias: float
    opening: str  # for a reply in words
    answer: str  # the whole reply, where that needs no model
    is_asked_again: bool = False  # it seems to want a tool that this conversation has already called


def plan_reply(messages: Sequence[Message], tools: Sequence[ToolSpec], intents: Intents) -> Plan:
    asked = [at for at, message in enumerate(messages) if message.role == "user"]
    turn = without_clock(messages[asked[-1]].text)
    before = messages[asked[-2] : asked[-1]] if len(asked) > 1 else ()
    follows = frozenset(call.name for message in before for call in message.tool_calls)
    request = turn
    for at in reversed(asked[-3:-1]):  # a request may be filled in over a few turns
        if not _is_left_open(messages[at : asked[asked.index(at) + 1]]):
            break
        if _pull(messages[at].text, tools, intents) >= BEARS_ON > _pull(turn, tools, intents) - 0.1:
            request = " ".join(without_clock(messages[one].text) for one in asked if one >= at)
            break
    excerpt, outside = both_ends(turn), intents.outside(turn)
    bearings = {tool.name: intents.bearing(request, tool) for tool in tools}
    pull, is_near = _pull(request, tools, intents), max(bearings.values(), default=0) >= BEARS_ON
    if pull < NO_CALL_BELOW and not (follows and outside > OUTSIDE_RANGE[0]):
        bias = -math.inf
    elif is_near and not _IS_NOT_AN_ORDER.search(turn.replace("’", "'")):
        bias = min(max(pull - NEUTRAL_PULL, 0) * BIAS_PER_PULL, STRONGEST_BIAS)
    else:
        bias = 0
    is_plain = _is_plain_assistant(messages, turn)
    is_beyond_us = (
        is_plain
        and not (is_near or (follows and _REFERS_BACK.search(turn)))
        and outside > SURELY_OUTSIDE
        and not _was_told(messages, turn, intents)
    )
    opening = opening_for(excerpt, messages) or (CANNOT if is_beyond_us else "")
    if opening and max(bearings.values(), default=0) < (BEARS_ON if opening != CANNOT else NO_CALL_BELOW):
        bias = -math.inf  # so that no step is spent on finding out
    answer = abilities_if_asked(excerpt, tools) if is_plain else ""
    if time := plain_time(messages[-1].text):
        answer = f"It's {time}."  # the model now and then copies a digit wrongly
    used = {call.name for message in messages for call in message.tool_calls}
    is_asked_again = (
        bias > 0
        and any(bearings.get(name, 0) >= SURELY_BEARS_ON for name in used)
        and outside > HARDLY_OUTSIDE
        and not _LOOKS_BACK.search(excerpt)
    )
    return Plan(turn, request, bearings, follows, bias, opening, answer, is_asked_again)


def _pull(text: str, tools: Sequence[ToolSpec], intents: Intents) -> float:
    lowest, highest = OUTSIDE_RANGE
    bearing = max((intents.bearing(text, tool) for tool in tools), default=-1)
    return bearing + OUTSIDE_WEIGHT * min(max(intents.outside(text), lowest), highest)


def _is_left_open(exchange: Sequence[Message]) -> bool:
    """Whether the assistant answered with a question, and called nothing."""
    return exchange[-1].text.rstrip().endswith("?") and not any(one.tool_calls for one in exchange)


def _is_plain_assistant(messages: Sequence[Message], turn: str) -> bool:
    """If not, it plays somebody who knows things, or has been given a passage with the turn."""
    instructions = messages[0].text if messages[0].role == "system" else "assistant"
    is_plain = len(instructions) <= LONGEST_PLAIN_INSTRUCTIONS and "assistant" in instructions.lower()
    return is_plain and "\n\n" not in turn


def _was_told(messages: Sequence[Message], turn: str, intents: Intents) -> bool:
    """Whether the instructions, a tool or the caller may already have given the answer."""
    instructions = messages[0].text if messages[0].role == "system" else ""
    told = [
        message.text
        for message in messages[-STATEMENTS_READ:-1]
        if message.role == "tool"
        or (message.role == "user" and intents.outside(message.text) < SURELY_OUTSIDE)
    ]
    statements = [*re.split(r"(?<=[.!?])\s+", instructions), *(text for text in told if "?" not in text)]
    return any(intents.similarity(turn, statement) > ALREADY_TOLD for statement in statements if statement)
