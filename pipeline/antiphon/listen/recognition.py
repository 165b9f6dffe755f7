"""Recognition as a stream for each call, and the adapter that makes one of a whole-buffer ASR."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import takewhile
from typing import Protocol

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE, Samples, silence
from antiphon.audio.pieces import split_at_pauses
from antiphon.engines.protocols import Asr, Transcript
from antiphon.engines.runtime.job import note
from antiphon.scripts import KANA_AND_HAN, joined

SETTLE_AFTER = 8 * LISTEN_RATE
LATEST_WORDS = 4 * LISTEN_RATE

_WORD = re.compile(rf"\s*(?:[{KANA_AND_HAN}]|[^\s{KANA_AND_HAN}]+)")


class Recognition(Protocol):
    """One speech segment's part of the stream. Audio is at 16 kHz."""

    @property
    def text(self) -> str:
        """The words so far, which may yet be revised."""

    @property
    def stable(self) -> str:
        """The start of `text` that is unlikely to change."""

    def push(self, audio: Samples) -> None: ...

    def settle(self) -> None:
        """Says that the audio pushed so far ends between words, and that the last flush covered them all."""

    async def flush(self) -> Transcript:
        """All the words in the audio pushed so far. More audio may follow."""

    async def latest_words(self) -> Transcript:
        """The words of the last few seconds at least, at a cost that does not grow with the segment."""

    def close(self) -> None:
        """No more audio will come. A flush that is under way still gets its words."""


class RecognitionStream(Protocol):
    def begin(self) -> Recognition:
        """Starts on a new segment. The flush of an earlier one may still be under way."""


class BufferedRecognitionStream:
    """Gives a whole-buffer ASR one pass at a time, each of at most `longest_s`."""

    def __init__(self, asr: Asr, longest_s: float, checks_prefix: bool = False) -> None:
        self.checks_prefix = checks_prefix
        self.asr = asr
        self.longest = round(longest_s * LISTEN_RATE)
        self._in_flight: asyncio.Task[object] | None = None

    def begin(self) -> Recognition:
        return _BufferedRecognition(self)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Waits for the pass in flight, unless that is cancelled: its last step would delay the reply."""
        while (other := self._in_flight) and not other.cancelling():
            await asyncio.wait([other])
        mine = self._in_flight = asyncio.current_task()
        try:
            yield
        finally:
            if self._in_flight is mine:
                self._in_flight = None


class _BufferedRecognition:
    def __init__(self, stream: BufferedRecognitionStream) -> None:
        self._stream = stream
        self._pushed = [silence(0)]  # the audio that has not been settled
        self._settled = ""
        self._latest = ""  # the last pass over the rest
        self._agreed = ""  # how the last two such passes both began

    @property
    def text(self) -> str:
        return joined(self._settled, self._latest)

    @property
    def stable(self) -> str:
        return joined(self._settled, self._agreed)

    def push(self, audio: Samples) -> None:
        self._pushed.append(audio)

    def settle(self) -> None:
        """Keeps the latest pass for good, so that the last pass over a long turn is as quick as any."""
        if (length := len(self._audio())) > SETTLE_AFTER:
            self._settle(length)

    async def flush(self) -> Transcript:
        async with self._stream.slot():
            audio = self._audio()
            note(audio_ms=len(audio) * 1000 // LISTEN_RATE)
            *earlier, last = split_at_pauses(audio, self._stream.longest)
            for piece in earlier:
                await self._pass(piece)
                self._settle(len(piece))
            return await self._pass(last)

    async def latest_words(self) -> Transcript:
        if len(self._audio()) <= LATEST_WORDS:
            return await self.flush()
        async with self._stream.slot():
            note(audio_ms=LATEST_WORDS * 1000 // LISTEN_RATE)
            return await self._stream.asr.transcribe(self._audio()[-LATEST_WORDS:])

    def close(self) -> None:
        """It works only when it is asked to."""

    async def _pass(self, audio: Samples) -> Transcript:
        prefix = self._latest if self._stream.checks_prefix else self._agreed
        heard = await self._stream.asr.transcribe(audio, prefix)
        # The last word of a pass may have been cut in two, so it is never agreed on.
        earlier, later = _WORD.findall(self._latest)[:-1], _WORD.findall(heard.text.strip())[:-1]
        same = takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))
        self._agreed, self._latest = "".join(word for word, _ in same), heard.text.strip()
        return Transcript(self.text, heard.confidence, heard.end_of_turn)

    def _settle(self, length: int) -> None:
        self._settled, self._latest, self._agreed = self.text, "", ""
        self._pushed = [self._audio()[length:]]

    def _audio(self) -> Samples:
        self._pushed = [np.concatenate(self._pushed)]
        return self._pushed[0]
