"""A help desk that answers from a folder of documents.

python examples/help_desk.py                                        # then open http://127.0.0.1:8765
python examples/help_desk.py "How do I apply for annual leave?"
"""

import re
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from antiphon import Assistant, Message, Model, ToolCall

WORD = re.compile(r"\w{3,}")
COMMON = {"and", "are", "can", "for", "get", "how", "the", "what", "when", "who", "you", "your"}
PASSAGES = [
    " ".join(paragraph.split())
    for document in sorted(Path(__file__).with_name("handbook").glob("*.md"))
    for paragraph in document.read_text("utf-8").split("\n\n")
    if not paragraph.startswith("#")
]

assistant = Assistant(
    instructions="You are a help desk. Answer from the handbook, in one or two short sentences.",
    greeting="Help desk. What would you like to know?",
)


def keywords(text: str) -> set[str]:
    return {word.removesuffix("s") for word in WORD.findall(text.lower()) if word not in COMMON}


def search(question: str) -> str | None:
    """The passage with most of the question's words. Put your own search here."""
    asked = keywords(question)
    best = max(PASSAGES, key=lambda passage: len(asked & keywords(passage)))
    return best if asked & keywords(best) else None


@assistant.reply(speculate=True)  # searching changes nothing, so it may start early
async def answer(messages: list[Message], model: Model) -> AsyncIterator[str | ToolCall]:
    if passage := search(messages[-1].text):
        context = f"The handbook says: {passage}\nUse that to answer this:"
        async for piece in model(messages, context=context):
            yield piece
    else:
        yield "I can't find that in the handbook. Ask me about leave, money or computers."


if __name__ == "__main__":
    if sys.argv[1:]:
        print(assistant.ask(sys.argv[1]).reply)
    else:
        assistant.serve()
