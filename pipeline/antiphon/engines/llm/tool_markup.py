"""Finds the tool calls that a model has written as text, with or without `<tool_call>` tags around them."""

import json
import re
import secrets
from collections.abc import Iterator

from antiphon.messages import ToolCall

OPEN, CLOSE = "<tool_call>", "</tool_call>"
LONGEST_BARE_CALL = 8000  # characters

_OPENINGS = (OPEN, "<|python_tag|>", "[TOOL_CALLS]", "<function=")
_CLOSINGS = (CLOSE, "</function>")
_TAG = re.compile("|".join(map(re.escape, _OPENINGS + _CLOSINGS)))
_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"']+)""")
_NAMED_FIRST = re.compile(r"([\w.-]+)(?:>|\[ARGS\])\s*(\{.*\})", re.DOTALL)
_FIRST_KEYS = ("name", "type", "function", "tool", "tool_calls", "id")
# As they are once their spaces are gone.
_BARE_STARTS = tuple(
    f'{fence}{bracket}{{"{key}"'
    for fence in ("", "```", "```json")
    for bracket in ("", "[")
    for key in _FIRST_KEYS
)
_MAY_START = re.compile(r"[<\[{`]")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?\Z)', re.DOTALL)


def new_call_id() -> str:
    """Nine letters and digits, which is all that Mistral's chat templates accept."""
    return secrets.token_hex(5)[:9]


class CallReader:
    """Parts one reply into words and calls, holding back only what may be the start of a call."""

    def __init__(self) -> None:
        self._held = ""
        self._is_tagged = False  # what is held follows an opening tag

    def read(self, text: str) -> Iterator[str | ToolCall]:
        self._held += text
        while self._held:
            pieces = self._from_tagged() if self._is_tagged else self._from_words()
            if pieces is None:
                return
            yield from filter(None, pieces)

    def finish(self) -> Iterator[str | ToolCall]:
        """A model may stop, or be stopped, before the end of a call."""
        held, self._held = self._held, ""
        if self._is_tagged or re.search(r'"(arguments|parameters)"', held):
            yield from _calls_or_mistake(re.sub(r"</?[a-z_]*\Z", "", held))
        elif held.startswith("{"):
            yield held

    def _take(self, length: int) -> str:
        taken, self._held = self._held[:length], self._held[length:]
        return taken

    def _from_tagged(self) -> list[str | ToolCall] | None:
        if not (tag := _TAG.search(self._held)):
            return None
        self._is_tagged = tag[0] in _OPENINGS
        return [*_calls_or_mistake(self._take(tag.end())[: tag.start()])]

    def _from_words(self) -> list[str | ToolCall] | None:
        held = self._held
        if (start := _MAY_START.search(held)) is None or start.start():
            return [self._take(start.start() if start else len(held))]
        if tag := _TAG.match(held):
            self._is_tagged = self._take(tag.end()) in _OPENINGS
            return []
        compact = "".join(held[:80].split())
        if compact.startswith(_BARE_STARTS):
            return self._from_json()
        may_be_one = any(tag.startswith(held) for tag in _OPENINGS + _CLOSINGS) or (
            len(held) < 80 and any(bare.startswith(compact) for bare in _BARE_STARTS)
        )
        return None if may_be_one else [self._take(1)]

    def _from_json(self) -> list[str | ToolCall] | None:
        depth, is_fenced = 0, self._held.startswith("`")
        for bracket in re.finditer(r"[\[\]{}]", _JSON_STRING.sub(lambda s: " " * len(s[0]), self._held)):
            depth += 1 if bracket[0] in "[{" else -1
            if not depth:
                end = self._held.find("```", bracket.end()) + 3 if is_fenced else bracket.end()
                if end < bracket.end():
                    return None
                written = self._take(end)
                return [*_calls(written.strip("`").removeprefix("json"), needs_arguments=True)] or [written]
        return [self._take(len(self._held))] if len(self._held) > LONGEST_BARE_CALL else None


def _calls_or_mistake(written: str) -> list[ToolCall]:
    """A malformed call is still a call, so that the model is told of its mistake and can try again."""
    if not (written := written.strip()):
        return []
    if named := _NAMED_FIRST.fullmatch(written):
        return [ToolCall(new_call_id(), named[1], named[2])]
    name = _NAME.search(written)
    return _calls(written) or [ToolCall(new_call_id(), name[1] if name else "unnamed", written)]


def _calls(written: str, needs_arguments: bool = False) -> list[ToolCall]:
    """None unless all of `written` is calls. Without tags, a name alone may be any other JSON."""
    try:
        found = json.loads(written)
        calls = []
        for one in found if isinstance(found, list) else found.get("tool_calls", [found]):
            call = one["function"] if isinstance(one.get("function"), dict) else one
            given = [call[key] for key in ("arguments", "parameters", "args") if key in call]
            name = call.get("name") or call.get("tool") or call["function"]
            calls.append(
                ToolCall(new_call_id(), str(name), as_json(given[0] if given or needs_arguments else {}))
            )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return []
    return calls


def as_json(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
