"""Puts the phrase cache round a voice, and fills it with what is known to be said."""

from collections.abc import Sequence

import structlog

from antiphon.engines.protocols import Tts
from antiphon.engines.tts.cache import PhraseCache
from antiphon.errors import EngineError
from antiphon.settings import Settings
from antiphon.speak.text import Chunker

log = structlog.get_logger()


async def with_phrase_cache(tts: Tts, settings: Settings, phrases: Sequence[str] = ()) -> Tts:
    """`phrases` are preloaded, and then `speech.phrases`. One that cannot be is left for its first use."""
    if not settings.speech.cache_mb:
        return tts
    cache = PhraseCache(tts, round(settings.speech.cache_mb * 1e6))
    try:
        for phrase in (*phrases, *settings.speech.phrases):
            if not await _preload(cache, phrase, Chunker.for_settings(settings)):
                log.warning("some phrases were not preloaded; raise speech.cache_mb")
                break
    except EngineError as error:
        log.warning(f"some phrases were not preloaded: {error}")
    return cache


async def _preload(cache: PhraseCache, phrase: str, chunker: Chunker) -> bool:
    """The voice is asked for chunks, never for whole replies, so chunks are what is kept."""
    context = ""
    for chunk in chunker.push(phrase) + chunker.finish():
        if not await cache.pin(chunk.spoken, context):
            return False
        context = chunk.spoken
    return True
