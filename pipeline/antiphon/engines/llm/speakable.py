"""Passes on only the part of an LLM's stream that a caller could hear, so that deadlines count only that."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from antiphon.engines.runtime.job import note, still_working
from antiphon.messages import THINK_TAGS, ToolCall

MOST_WORDLESS = 8  # pieces running; more wait for the next word
LONGEST_HELD = 200  # characters

_OPENS = re.compile(rf"<(?:{THINK_TAGS})>", re.IGNORECASE)
_CLOSES = re.compile(rf"</(?:{THINK_TAGS})>", re.IGNORECASE)
_UNFINISHED_TAG = re.compile(r"</?[a-z]{0,9}\Z", re.IGNORECASE)


class Thoughts:
    """Takes think blocks out of a text as it is written, and times them."""

    def __init__(self) -> None:
        self._held = ""
        self._since: float | None = None
        self._now = asyncio.get_running_loop().time

    def without(self, text: str) -> str:
        rest, said = self._held + text, ""
        if self._since is not None:
            still_working()
            note(thinking_ms=round(1000 * (self._now() - self._since), 1))
        while tag := (_OPENS if self._since is None else _CLOSES).search(rest):
            said += rest[: tag.start()] if self._since is None else ""
            rest, self._since = rest[tag.end() :], self._now() if self._since is None else None
        unfinished = _UNFINISHED_TAG.search(rest)
        self._held = unfinished[0] if unfinished else ""
        return said + (rest.removesuffix(self._held) if self._since is None else "")

    def finish(self) -> str:
        return self._held if self._since is None else ""


async def speakable(stream: AsyncGenerator[str | ToolCall, None]) -> AsyncGenerator[str | ToolCall, None]:
    thoughts, held, wordless = Thoughts(), "", MOST_WORDLESS
    async with aclosing(stream):
        async for piece in stream:
            if not isinstance(piece, str):
                yield piece
                continue
            text = thoughts.without(piece)
            wordless = 0 if any(map(str.isalnum, text)) else wordless + 1
            held = held[-LONGEST_HELD:] + text
            if held and wordless <= MOST_WORDLESS:
                yield held
                held = ""
    if rest := (held + thoughts.finish()).rstrip():
        yield rest
