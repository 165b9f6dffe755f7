"""Transcribes speech while it is being spoken, with an ASR that streams or with one that cannot."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.audio.pieces import split_at_pauses
from antiphon.engines.asr.guard import believable, spoken_words
from antiphon.engines.protocols import Asr, StreamingAsr, Transcript
from antiphon.engines.runtime.audio_feed import AudioFeed
from antiphon.engines.runtime.job import note, still_working
from antiphon.errors import EngineError
from antiphon.scripts import joined

LONGEST_PASS = 13 * LISTEN_RATE
RECONNECTIONS = 2


class LiveAsr:
    """A streaming engine, as the rest of the pipeline uses it."""

    def __init__(self, engine: StreamingAsr) -> None:
        self.respell: Callable[[str], str] = str
        self.count: Callable[[int], None] = lambda _: None  # is told of all the samples that are sent
        self._engine = engine

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        feed = AudioFeed(audio)
        feed.end()
        return await self._attempt(feed, lambda _: None, self.count)

    async def listen(self, feed: AudioFeed, show: Callable[[str], None]) -> Transcript:
        """Starts again if the engine fails once it has taken audio, however long the turn has gone on."""
        sent: list[int] = []

        def count(samples: int) -> None:
            sent.append(samples)
            self.count(samples)

        for _ in range(RECONNECTIONS):
            try:
                return await self._attempt(feed, show, count)
            except EngineError as error:
                if not (sent and error.may_pass):
                    raise
                note(retried=str(error))
                sent.clear()
        return await self._attempt(feed, show, count)

    async def _attempt(
        self, feed: AudioFeed, show: Callable[[str], None], count: Callable[[int], None]
    ) -> Transcript:
        heard = Transcript("")
        async with aclosing(self._engine.stream(feed.read(count))) as results:
            async for heard in results:
                if not isinstance(heard, Transcript):
                    raise EngineError(f"asr: the engine yielded a {type(heard).__name__}; yield a Transcript")
                still_working()
                show(self.respell(spoken_words(heard.text)))
        if not feed.has_ended:
            raise EngineError("asr: the engine's stream ended before its audio did")
        heard = believable(heard, feed.length)
        return replace(heard, text=self.respell(heard.text))


async def listen_with(asr: Asr, feed: AudioFeed, show: Callable[[str], None]) -> Transcript:
    """`show` gets the interim words, if `asr` has any."""
    if isinstance(asr, LiveAsr):
        return await asr.listen(feed, show)
    async for _ in feed.read():
        pass
    heard = []
    for piece in split_at_pauses(feed.so_far, LONGEST_PASS):
        heard.append(await asr.transcribe(piece))
        still_working()
    return replace(heard[-1], text=joined(*(one.text for one in heard)))
