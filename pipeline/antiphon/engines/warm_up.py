"""Checks an engine at start-up with a small real request, which later also tells whether it has recovered."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import numpy as np
import structlog

from antiphon.audio.pcm import LISTEN_RATE
from antiphon.engines.capabilities import VoiceTraits
from antiphon.engines.resilience.resilient import once
from antiphon.errors import ConfigError
from antiphon.messages import Message
from antiphon.settings import Settings


def small_request(stage: str, engine: Any, settings: Settings) -> AsyncGenerator[object, None]:
    """Starts a request to asr, llm, tts or turn. Its first piece shows that the engine works."""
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


async def warm_up(stage: str, engine: Any, settings: Settings) -> None:
    async with aclosing(small_request(stage, engine, settings)) as stream:
        await anext(stream, None)


def check_language(traits: VoiceTraits, settings: Settings, section: str) -> None:
    """Raises if the TTS lacks `tts.language`, and warns if it lacks only `asr.language`."""
    if traits.languages is None:
        return
    voice, spoken = f"the voice '{traits.voice}'", ", ".join(sorted(traits.languages))
    wanted, heard = settings.tts.language, settings.asr.language
    if "language" in settings.tts.model_fields_set and wanted not in traits.languages:
        raise ConfigError(
            f"{voice} cannot speak '{wanted}', only {spoken}; set {section}.voice to one that can, "
            f"or {section}.language to what it speaks"
        )
    if heard != "auto" and heard not in traits.languages:
        structlog.get_logger().warning(
            f"{voice} cannot speak '{heard}', which asr.language listens for; it speaks {spoken}. "
            "Setting `language` picks both"
        )
