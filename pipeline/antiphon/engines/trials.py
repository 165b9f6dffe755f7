"""A small real request for each stage, which warms an engine and later tells whether it works again."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE
from antiphon.engines.resilience.resilient import once
from antiphon.messages import Message
from antiphon.settings import Settings


def trial(stage: str, engine: Any, settings: Settings) -> AsyncGenerator[object, None]:
    """`stage` is asr, llm, tts or turn. The first piece is answer enough."""
    stream: AsyncGenerator[object, None]
    if stage == "llm":
        # This also puts the system prompt into the model's prefix cache.
        system = [Message("system", settings.llm.system_prompt)] if settings.llm.system_prompt else []
        stream = engine.stream([*system, Message("user", "Hi")])
    elif stage == "tts":
        stream = engine.stream("Ready.")
    else:
        sound = np.asarray(0.1 * np.sin(np.arange(LISTEN_RATE) * 0.08), np.float32)
        stream = once(engine.transcribe(sound) if stage == "asr" else engine.score(sound))
    return stream


async def warm(stage: str, engine: Any, settings: Settings) -> None:
    async with aclosing(trial(stage, engine, settings)) as stream:
        await anext(stream, None)
