"""One turn, in a call of its own, with no server."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from antiphon.errors import AntiphonError
from antiphon_app import startup
from antiphon_app.simulate.asking import Answer, ask_aloud, ask_in_writing, read_question

__all__ = ["Answer", "prepare"]


async def prepare(
    question: str | os.PathLike[str], aloud: bool
) -> Callable[[startup.Runtime], Awaitable[Answer]]:
    """Asking is a second step, so that a bad question is refused before the engines load."""
    if not isinstance(question, str):
        recording = await asyncio.to_thread(read_question, Path(question))
        return partial(ask_aloud, question=recording)
    if not question.strip():
        raise AntiphonError("the question is empty; give some text, or the Path of a recording")
    return partial(ask_in_writing, text=question, aloud=aloud)
