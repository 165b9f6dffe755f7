"""The conversation's items, and how many tokens each is taken to need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from antiphon.messages import Message

MESSAGE_TOKENS = 6  # a chat template's wrapping of one message


@dataclass(frozen=True)
class Item:
    id: str
    message: Message
    spoken: bool = False
    status: Literal["in_progress", "completed", "incomplete"] = "completed"
    hidden: bool = False  # the client has not been told of it
    trimmed: bool = False  # it is no longer in prompts

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.message)

    @property
    def is_for_prompts(self) -> bool:
        message = self.message
        return not self.trimmed and bool(message.text or message.tool_calls or message.answers)


def count_tokens(text: str) -> int:
    """Estimates a text's tokens. It errs high, since the model's tokeniser may be on another machine."""
    encoded = text.encode(errors="replace")
    others = len(encoded.translate(None, b"0123456789"))
    return len(encoded) - others + (others + 2) // 3  # most tokenisers spend a token on each digit


def estimate_tokens(message: Message) -> int:
    return MESSAGE_TOKENS + count_tokens(
        message.text + "".join(c.name + c.arguments for c in message.tool_calls)
    )
