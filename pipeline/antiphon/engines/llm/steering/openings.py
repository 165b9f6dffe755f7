"""First words for the replies that a small model begins badly. It finishes them itself.

Left alone, it takes the caller's "my" for its own, and answers "What is my name?" with "My name is".
"""

import re
from collections.abc import Sequence

from antiphon.engines.llm.steering.intent import words_in_name
from antiphon.engines.protocols import ToolSpec
from antiphon.messages import Message

MOST_TOOLS_NAMED = 6

_INTRODUCTION = r"(?i:my name is|my name's|i'm|i am|this is|call me|it's) ([A-Z][a-z]+)\b"
_ONLY_AN_INTRODUCTION = re.compile(
    rf"(?i:(?:hi|hello|hey|good \w+)(?: there)?\W+)?{_INTRODUCTION}(?: [A-Z]\w+)?\W*"
)
_ABOUT_THEIRS = re.compile(
    r"\b(?:what(?:'s| is| was)|remember|know|tell me|remind me of)"
    r" my ((?:[\w']+ ){0,2}?[\w']+?)( called)?(?: again)?\W*\Z",
    re.IGNORECASE,
)
_ABOUT_THEM = re.compile(r"\b(?:where|what) do I (live|work|like|want|prefer|have)\W*\Z", re.IGNORECASE)
_ABILITIES = re.compile(
    r"\bwhat (?:else |things )?(?:can|could) you (?:do|help)|\bwhat are you (?:able|capable)", re.I
)


def opening_for(turn: str, messages: Sequence[Message]) -> str:
    """`turn` is the last of `messages`."""
    turn = turn.replace("’", "'")
    told = " ".join(one.text for one in messages[:-1] if one.role == "user" and "?" not in one.text[-1:])
    if named := _ONLY_AN_INTRODUCTION.fullmatch(turn):
        return f"Hello, {named[1]}" if sum(one.role == "user" for one in messages) == 1 else ""
    if thing := _ABOUT_THEIRS.search(turn):
        topic = re.split(r"[ ']", thing[1].lower())[0]
        if re.search(_INTRODUCTION, told) if topic == "name" else topic in told.lower():
            return f"Your {thing[1]} is{thing[2] or ''}"
    if (verb := _ABOUT_THEM.search(turn)) and verb[1].lower() in told.lower():
        return f"You {verb[1].lower()}"
    return ""


def abilities_if_asked(turn: str, tools: Sequence[ToolSpec]) -> str:
    """The whole answer to "What can you do?", which the model would fill with things that it cannot."""
    if not _ABILITIES.search(turn):
        return ""
    if not tools:
        return "I can answer questions and chat. I can't control devices or look things up."
    named = ", ".join(words_in_name(tool.name) for tool in tools[:MOST_TOOLS_NAMED])
    return f"I can answer questions and chat, and I have these tools: {named}."
