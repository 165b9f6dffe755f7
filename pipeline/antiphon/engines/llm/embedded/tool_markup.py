"""Tool calls as Hermes and Qwen models write them: `<tool_call>{"name": …, "arguments": …}</tool_call>`."""

import json
import re
import secrets
from collections.abc import Iterator

from antiphon.messages import ToolCall

OPEN, CLOSE = "<tool_call>", "</tool_call>"
TAG = re.compile(f"({OPEN}|{CLOSE})")
NAME = re.compile(r"""["']name["']\s*:\s*["']([^"']+)""")


class CallReader:
    """Parts one reply into words and calls, holding back only what may be the start of a tag."""

    def __init__(self) -> None:
        self._held = ""
        self._call: str | None = None  # what has been written since an opening tag

    def read(self, text: str) -> Iterator[str | ToolCall]:
        text = self._held + text
        start = max(text.rfind("<"), 0)
        tail = text[start:]
        may_be_tag = any(tag.startswith(tail) and tag != tail for tag in (OPEN, CLOSE))
        text, self._held = (text[:start], tail) if may_be_tag else (text, "")
        for part in filter(None, TAG.split(text)):
            if part in (OPEN, CLOSE):
                yield from self._end_call()
                self._call = "" if part == OPEN else None
            elif self._call is None:
                yield part
            else:
                self._call += part

    def finish(self) -> Iterator[ToolCall]:
        """A model may stop, or be stopped, before its closing tag."""
        return self._end_call()

    def _end_call(self) -> Iterator[ToolCall]:
        if self._call and self._call.strip():
            for name, arguments in _parse(self._call.strip()):
                yield ToolCall(f"call_{secrets.token_hex(8)}", name, arguments)


def _parse(written: str) -> list[tuple[str, str]]:
    """A malformed call is still a call, so that the model is told of its mistake and can try again."""
    try:
        found = json.loads(written)
        calls = found if isinstance(found, list) else [found]
        return [(str(call["name"]), _as_json(call.get("arguments", {}))) for call in calls]
    except (ValueError, TypeError, KeyError):
        name = NAME.search(written)
        return [(name[1] if name else "unnamed", written)]


def _as_json(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
