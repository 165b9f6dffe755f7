"""Checks a tool call's arguments against what was really said, since a small model makes up the rest."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from antiphon.engines.llm.schemas import inlined
from antiphon.engines.llm.steering.intent import words_in_name
from antiphon.engines.llm.steering.numbers import SECONDS_IN, in_digits, seconds_in
from antiphon.engines.protocols import ToolSpec
from antiphon.messages import ToolCall

STEM = 5  # letters

_EMPTY_WORDS = re.compile(r"the|an?|my|your?|me|i|it|is|to|of|for|[io]n|and|user|unknown|none|this|that")
_NAMES_A_TIME = re.compile(r"\d|day\b|tomorrow|tonight|week|month|noon|night|morning|evening|\bnow\b")
_NAMES_AN_AMOUNT = re.compile(
    r"\d|\b(half|couple|dozen|hundred|thousand|once|twice|both|full|max\w*|just me)\b"
)
_QUESTIONS = (
    (r"seconds|minutes|hours|duration|delay", "For how long?"),
    (r"people|guests|party size|seats", "For how many people?"),
    (r"degrees|temperature", "What temperature would you like?"),
    (r"quantity|count", "How many would you like?"),
    (r"^name$|customer name", "What name should I use?"),
    (r"^to$|recipient|contact", "Who is it for?"),
    (r"^(day|date|room|city|door)$", "Which {}?"),
    (r"^(query|text|item|message)$", "What should it be?"),
)


@dataclass(frozen=True)
class Checked:
    call: ToolCall  # without the optional arguments that were made up
    missing: str | None = None  # the first required argument that nobody gave
    is_fresh: bool = False  # an argument comes from the newest turn


def check_arguments(call: ToolCall, tool: ToolSpec, turn: str, request: str, known: str) -> Checked:
    """`request` is the newest `turn` with any that led up to it, and `known` all that the model was told."""
    schema = inlined(tool.parameters)
    properties, required = schema.get("properties"), schema.get("required")
    if not (call.is_well_formed and isinstance(properties, dict)):
        return Checked(call)
    own_words, kept, is_fresh = _stems(words_in_name(tool.name)), {}, False
    for name, value in json.loads(call.arguments).items():
        given = properties.get(name)
        if not isinstance(given, dict):
            if schema.get("additionalProperties") or name in properties:
                kept[name] = value
            continue
        value = _as_typed(_with_duration(name, value, request, properties), given)
        ignored = own_words | _stems(words_in_name(name))
        if _has_grounds(value, given, request, known, ignored):
            kept[name] = value
            is_fresh |= isinstance(value, str) and _is_in(value, turn, ignored)
    missing = (name for name in (required if isinstance(required, list) else ()) if name not in kept)
    return Checked(
        replace(call, arguments=json.dumps(kept, ensure_ascii=False)), next(missing, None), is_fresh
    )


def question_for(argument: str) -> str:
    words = words_in_name(str(argument))
    asked = (question for pattern, question in _QUESTIONS if re.search(pattern, words))
    return next(asked, "What is the {}?").format(re.sub(r"\bid\b", "ID", words))


def _with_duration(name: str, value: object, request: str, properties: Mapping[str, object]) -> object:
    """Converts what was said into the argument's unit: five minutes is not `seconds: 5`."""
    units = {
        key: unit for key in properties for unit in SECONDS_IN if f"{unit}s" in words_in_name(key).split()
    }
    if list(units) != [name] or (seconds := seconds_in(request)) is None:
        return value
    amount = seconds / SECONDS_IN[units[name]]
    return int(amount) if amount.is_integer() else amount


def _as_typed(value: Any, schema: Mapping[str, Any]) -> Any:
    if schema.get("type") == "string" and type(value) is int:
        return str(value)
    is_numeral = isinstance(value, str) and re.fullmatch(r"-?\d{1,15}", value)
    return int(value) if schema.get("type") in ("integer", "number") and is_numeral else value


def _has_grounds(value: Any, schema: Mapping[str, Any], request: str, known: str, ignored: set[str]) -> bool:
    if isinstance(choices := schema.get("enum"), list):
        is_a_day = str(value).lower().endswith("day")
        return value in choices and not (is_a_day and not _NAMES_A_TIME.search(known.lower()))
    if type(value) in (int, float):
        request = in_digits(request)
        is_quoted = re.search(rf"(?<![\d.]){value:g}(?!\d)", in_digits(known))
        return bool(_NAMES_AN_AMOUNT.search(request) or seconds_in(request) or is_quoted or value == 1)
    if isinstance(value, str):
        is_a_time = re.match(r"\d{4}-\d\d-\d\d|\d\d?:\d\d", value)
        return _is_in(value, known, ignored) or bool(is_a_time and _NAMES_A_TIME.search(in_digits(request)))
    return value is not None


def _is_in(value: str, text: str, ignored: set[str]) -> bool:
    value, text = in_digits(value), in_digits(text)
    if len(digits := re.sub(r"\D", "", value)) >= 3:  # however they were grouped, or said one by one
        return digits in re.sub(r"(?<=\d)[\s,.()-]+(?=\d)", "", text)
    stems, is_spelled = _stems(value) - ignored, len(value) > 2 and value in re.sub(r"\W", "", text)
    return bool(stems and (stems & _stems(text) or is_spelled))


def _stems(text: str) -> set[str]:
    return {
        word.rstrip("s")[:STEM]
        for word in re.findall(r"[^\W_]+", text.lower())
        if not _EMPTY_WORDS.fullmatch(word)
    }
