"""Streams a TTS whose model writes speech tokens one at a time, as XTTS and Spark do."""

import re
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from antiphon.audio import shaping
from antiphon.audio.pcm import Samples, silence
from antiphon.audio.shaping import AUDIBLE
from antiphon.engines.capabilities import VoiceTraits
from antiphon.engines.protocols import Speech
from antiphon.engines.runtime.job import Voicing, current_job
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.errors import EngineError

CROSS_FADE_S = 0.015
LONGEST_WINDOW_S = 1.0  # decoding one is a step that nothing can interrupt
LEAST_GROWTH = 1.25  # short windows are mostly context, so a slow model cannot afford to keep them
HEADROOM = 0.8


class TokenUtterance(Protocol):
    @property
    def frames(self) -> int:
        """How many of the decoder's frames the tokens so far make."""

    @property
    def is_whole(self) -> bool: ...

    def advance(self) -> None:
        """One short step towards the next token."""

    def render(self, start: int, stop: int) -> Samples:
        """Exactly those frames, decoded with whatever is known on either side."""


@dataclass(frozen=True)
class Framing:
    rate: int
    hop: int  # samples in a frame
    first: int  # frames in the first window
    lookahead: int  # frames that must exist after a window before it is decoded


def windows(
    utterance: TokenUtterance, framing: Framing, clock: Callable[[], float] = time.perf_counter
) -> Iterator[Samples]:
    """One item for each step of work, empty unless the step made audio.

    Once the utterance is whole, all that is left of it comes as the last window.
    """
    fade = round(CROSS_FADE_S * framing.rate)
    overlap = -(-fade // framing.hop)
    longest = round(LONGEST_WINDOW_S * framing.rate / framing.hop)
    start, size, tail, is_heard = 0, framing.first, silence(0), False
    while True:
        began, stop = clock(), start + size
        while not utterance.is_whole and utterance.frames < stop + overlap + framing.lookahead:
            utterance.advance()
            yield silence(0)
        if utterance.is_whole:
            break
        samples = cross_fade(tail, utterance.render(start, stop + overlap))
        samples, tail = samples[: size * framing.hop], samples[size * framing.hop :][:fade]
        # The next window has to be made while this one plays, and leading silence is not played.
        if is_heard := is_heard or bool(np.abs(samples).max() > AUDIBLE):
            times_real_time = len(samples) / framing.rate / max(clock() - began, 1e-6)
            size = min(round(size * max(HEADROOM * times_real_time, LEAST_GROWTH)), longest)
        start = stop
        yield samples
    if utterance.frames > start:
        yield cross_fade(tail, utterance.render(start, utterance.frames))


def cross_fade(tail: Samples, samples: Samples) -> Samples:
    """`samples`, starting as `tail`: an earlier decoding of the same moment."""
    rising = np.linspace(0, 1, len(tail), dtype=np.float32)
    joined = tail + rising * (samples[: len(tail)] - tail)
    return np.concatenate([joined, samples[len(tail) :]], dtype=np.float32)


# Where to cut text that is too long, best first.
BOUNDARIES = (r"[.!?…]\s+|[。！？]|\n", r"[,;:]\s+|[，；：、]", r"\s+")


class TokenModel(Protocol):
    framing: Framing
    traits: VoiceTraits

    def fits(self, text: str) -> bool:
        """Whether one utterance can say all of it."""

    def begin(self, text: str, voicing: Voicing) -> TokenUtterance: ...


class TokenVoice:
    def __init__(self, model: TokenModel, scheduler: Scheduler, cores: int = 1) -> None:
        self._model: TokenModel | None = model
        self._scheduler = scheduler
        self._cores = cores
        self.traits = model.traits

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        # `context` is not needed: neither model can read text without speaking it.
        if self._model is None:
            raise EngineError("tts: the voice has been closed")
        rate = self._model.framing.rate
        # Closing the steps frees the utterance's attention cache, which is most of a call's memory.
        with closing(_steps(self._model, text, current_job().voicing)) as steps:
            while (samples := await self._run(steps)) is not None:
                if len(samples):
                    yield Speech(samples, rate)

    def close(self) -> None:
        self._model = None

    async def _run(self, steps: Iterator[Samples]) -> Samples | None:
        try:
            return await self._scheduler.run(lambda: next(steps, None), self._cores)
        except EngineError:
            raise
        except Exception as error:  # their messages may quote the text
            kind = type(error).__name__
            fix = "check tts.model, or set tts.precision=fp32"
            if "OutOfMemory" in kind:
                fix = "leave it more of the GPU's memory, or lower server.max_calls"
        # Raised out here, so that no traceback holds on to the failed step's tensors.
        raise EngineError(f"tts: the voice failed ({kind}); {fix}")


def pieces(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """`text` in as few stretches as halving at its best boundaries gives. Each has something to say."""
    if not any(character.isalnum() for character in text):
        return
    if len(text) == 1 or fits(text):
        yield text
        return
    cut = middle = len(text) // 2
    for boundary in BOUNDARIES:
        ends = [found.end() for found in re.finditer(boundary, text)]
        if inner := [end for end in ends if abs(end - middle) <= 0.4 * len(text)]:
            cut = min(inner, key=lambda end: abs(end - middle))
            break
    yield from pieces(text[:cut], fits)
    yield from pieces(text[cut:], fits)


def _steps(model: TokenModel, text: str, voicing: Voicing) -> Generator[Samples, None, None]:
    for piece in pieces(text.encode(errors="replace").decode(), model.fits):
        yield from _trimmed(model.begin(piece, voicing), model.framing)
        yield silence(round(shaping.pause_after(piece) / voicing.speed * model.framing.rate))


def _trimmed(utterance: TokenUtterance, framing: Framing) -> Iterator[Samples]:
    """Without the silence that the models put before and after speech, which would gape between chunks."""
    has_begun = False
    for samples in windows(utterance, framing):
        if not has_begun:
            samples = shaping.from_onset(samples, framing.rate)
            has_begun = bool(len(samples))
        yield shaping.until_silence(samples, framing.rate) if utterance.is_whole else samples
