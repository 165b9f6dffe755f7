"""Reshapes a conversation for the strictest chat templates, such as Gemma's, Mistral's and Qwen's.

They take one system message, first; then the user and the assistant in turn, from the user; and tool results
only between the assistant's call and its next words.
"""

from collections.abc import Sequence
from dataclasses import replace

from antiphon.messages import Message

CALL_BEGAN = "[The call has just begun.]"
GO_ON = "[Go on.]"
UNSPOKEN = "..."  # in place of the words that should have followed a tool's result


def alternating(messages: Sequence[Message], asks_for_reply: bool = True) -> list[Message]:
    """With `asks_for_reply`, the result never ends on the assistant's own words."""
    shaped: list[Message] = []
    for message in messages:
        if message.role == "system" and shaped and shaped[-1].role != "system":
            message = Message("user", f"[A note from the system: {message.text}]")
        _append(shaped, message)
    if asks_for_reply and not (shaped and shaped[-1].role in ("user", "tool")):
        has_begun = any(message.role == "user" for message in shaped)
        shaped.append(Message("user", GO_ON if has_begun else CALL_BEGAN))
    return shaped


def _append(shaped: list[Message], message: Message) -> None:
    before = shaped[-1].role if shaped else "system"
    if shaped and before == message.role != "tool" and not shaped[-1].tool_calls:
        message = replace(message, text="\n\n".join(filter(None, [shaped.pop().text, message.text])))
    elif before == "system" and message.role == "assistant":
        shaped.append(Message("user", CALL_BEGAN))
    elif before == "tool" and message.role == "user":
        shaped.append(Message("assistant", UNSPOKEN))
    shaped.append(message)
