"""The text of a request for speech, which may come whole or in pieces."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncGenerator

from antiphon.errors import RequestError
from antiphon.tasks import Signal

SLICE = 24  # characters that are cut into chunks in one go, while everything else on the event loop waits
PATIENCE_S = 120
# A book or an email breaks its lines in mid-sentence. A heading or a list item is shorter, or is marked.
_WRAPPED_LINE = re.compile(r"""\n(?<=[^\n]{50}\n)(?=[^\W\d_]|["“‘(])""")


def no_words() -> RequestError:
    return RequestError("no_words", "The text has no words to say. Give at least one letter or digit.")


class TextStream:
    def __init__(self, text: str, most_characters: int, more: bool = False) -> None:
        """With `more`, the rest is to come through `write`."""
        self.characters = 0
        self._most_characters = most_characters
        self.is_open = True
        self._unread: deque[str] = deque()
        self._changed = Signal()
        self.write(text, more)
        if not (more or any(character.isalnum() for character in text)):
            raise no_words()

    def write(self, text: str, more: bool) -> None:
        if not self.is_open:
            raise RequestError("text_ended", "That text has already ended. Start another request.")
        if self.characters + len(text) > self._most_characters:
            raise RequestError(
                "text_too_long",
                f"The text is longer than {self._most_characters:,} characters. "
                "Split it, or raise speech.max_characters.",
            )
        self.characters += len(text)
        if text:
            self._unread.append(_WRAPPED_LINE.sub(" ", text))
        self.is_open = more
        self._changed.notify()

    async def read(self) -> AsyncGenerator[str, None]:
        while self._unread or self.is_open:
            if not self._unread:
                await self._wait_for_more()
                continue
            text = self._unread.popleft()
            for start in range(0, len(text), SLICE):
                yield text[start : start + SLICE]
                await asyncio.sleep(0)

    async def _wait_for_more(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE_S):
                await self._changed.until(lambda: bool(self._unread) or not self.is_open)
        except TimeoutError:
            message = f"No text came for {PATIENCE_S} s. End a text by sending more: false."
            raise RequestError("timeout", message) from None
