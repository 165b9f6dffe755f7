"""One turn, in a call of its own, with no server."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from antiphon.audio.files import read_speech
from antiphon.audio.pcm import CALL_RATE
from antiphon.errors import AntiphonError
from antiphon.ids import new_id
from antiphon.messages import Message
from antiphon_app import startup
from antiphon_app.simulate.asking import Answer, Question, ask_aloud, first_answer
from antiphon_app.simulate.caller import LoopbackCaller

__all__ = ["Answer", "prepare"]


async def prepare(
    question: str | os.PathLike[str], aloud: bool
) -> Callable[[startup.Runtime], Awaitable[Answer]]:
    """Asking is a second step, so that a bad question is refused before the engines load."""
    if not isinstance(question, str):
        path = Path(question)
        recording = await asyncio.to_thread(lambda: Question(read_speech(path, CALL_RATE), str(path)))
        return partial(ask_aloud, question=recording)
    if not question.strip():
        raise AntiphonError("the question is empty; give some text, or the Path of a recording")
    return partial(_ask_in_writing, text=question, aloud=aloud)


async def _ask_in_writing(runtime: startup.Runtime, text: str, aloud: bool) -> Answer:
    llm = runtime.settings.llm.model_copy(update={"greeting": ""})
    caller = LoopbackCaller(
        replace(runtime, settings=runtime.settings.model_copy(update={"llm": llm})).new_session
    )
    async with caller.calling(microphone=False):
        caller.session.add_message(Message("user", text), new_id("item"))
        caller.session.reply(replace(caller.session.options.reply, spoken=aloud))
        return replace(await first_answer(caller), transcript=text)
