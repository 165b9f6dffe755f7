"""The conversation as a language model sees it."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

Role = Literal["system", "user", "assistant", "tool"]
THINK_TAGS = "think|thinking|thought|reasoning"  # around what a model writes for itself


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, which may be malformed
    extra: str = field(default="", repr=False)  # JSON of any fields that its server wants back with it

    @property
    def is_well_formed(self) -> bool:
        """Strictly so: a model server that is sent NaN or half a surrogate pair refuses the whole prompt."""
        try:
            msgspec.json.decode(self.arguments, type=dict)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return False
        return True


@dataclass(frozen=True)
class Message:
    role: Role
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    answers: str | None = None  # in a tool message, the id of the call that it answers
