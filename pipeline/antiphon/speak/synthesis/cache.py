"""The phrase cache: remembers the audio of short phrases, and preloads those that are known to be said."""

from collections import OrderedDict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import NamedTuple

import structlog

from antiphon.engines.protocols import Speech, Tts
from antiphon.engines.runtime.job import Voicing, current_job
from antiphon.errors import EngineError
from antiphon.settings import Settings
from antiphon.speak.text import Chunker

LONGEST_PHRASE = 120  # characters. Longer text seldom comes again, and would push out what does.

_Key = tuple[str, Voicing]


class _Recording(NamedTuple):
    pieces: list[Speech]
    size: int


class PhraseCache:
    """Wraps one engine, whose settings never change, so text and voicing make the rest of the key.

    The context is no part of it: a phrase keeps the intonation that it had the first time.
    """

    def __init__(self, tts: Tts, most_bytes: int) -> None:
        self._tts = tts
        self._room = most_bytes  # what the pinned phrases leave
        self._pinned: dict[_Key, _Recording] = {}
        self._recent: OrderedDict[_Key, _Recording] = OrderedDict()

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        key = (text, current_job().voicing)
        if key in self._recent:
            self._recent.move_to_end(key)
        if recording := self._pinned.get(key) or self._recent.get(key):
            current_job().served_from_cache()
            for speech in recording.pieces:
                yield speech
            return
        pieces, size = [], 0
        async with aclosing(self._tts.stream(text, context)) as stream:
            async for speech in stream:
                size += speech.samples.nbytes
                if len(text) <= LONGEST_PHRASE and size <= self._room:
                    pieces.append(_frozen(speech))
                yield speech
        # A stream that failed, or was closed early, never gets here.
        if pieces and 0 < size <= self._room:
            self._recent[key] = _Recording(pieces, size)
            self._make_room()

    async def pin(self, text: str, context: str = "") -> bool:
        """Synthesise `text` in the configured voice, and keep it for good. False if it does not fit."""
        if (key := (text, Voicing())) in self._pinned:
            return True
        pieces, size = [], 0
        async with aclosing(self._tts.stream(text, context)) as stream:
            async for speech in stream:
                pieces.append(_frozen(speech))
                if (size := size + speech.samples.nbytes) > self._room:
                    return False
        if size:
            self._pinned[key] = _Recording(pieces, size)
            self._room -= size
            self._make_room()
        return True

    def _make_room(self) -> None:
        size = sum(recording.size for recording in self._recent.values())
        while size > self._room:
            size -= self._recent.popitem(last=False)[1].size


def _frozen(speech: Speech) -> Speech:
    """A copy, since an engine may reuse its buffer, or hand out a slice that keeps a larger one alive."""
    samples = speech.samples.copy()
    samples.flags.writeable = False
    return replace(speech, samples=samples)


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
