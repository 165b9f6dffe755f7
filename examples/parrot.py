"""Your own code in place of the language model, which is then never loaded, and a transcript from events.

python examples/parrot.py                                           # then open http://127.0.0.1:8765
python examples/parrot.py question.wav
"""

import sys
from collections.abc import AsyncIterator
from pathlib import Path

from antiphon import Assistant, Message, ReplyEnded, UserSaid

assistant = Assistant(greeting="Say something, and I will say it back.")


@assistant.reply
async def repeat(messages: list[Message]) -> AsyncIterator[str]:
    """An agent framework would go here: give it the messages, and yield its text as it comes."""
    yield "You said: "
    yield messages[-1].text


@assistant.on(UserSaid, ReplyEnded)
def write_down(event: UserSaid | ReplyEnded) -> None:
    print(event.call_id, "caller:" if isinstance(event, UserSaid) else "parrot:", event.text)


if __name__ == "__main__":
    if sys.argv[1:]:
        assistant.ask(Path(sys.argv[1]))
    else:
        assistant.serve()
