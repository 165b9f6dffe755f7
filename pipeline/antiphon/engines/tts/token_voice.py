"""A voice whose model writes speech tokens one at a time, as XTTS and Spark do."""

import re
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import closing
from typing import Protocol

from antiphon.audio.pcm import Samples, silence
from antiphon.engines.job import Voicing, current_job
from antiphon.engines.protocols import Speech
from antiphon.engines.scheduler import Scheduler
from antiphon.engines.tts import shaping
from antiphon.engines.tts.token_windows import Framing, Utterance, windows
from antiphon.engines.tts.traits import VoiceTraits
from antiphon.errors import EngineError

# Where to cut text that is too long, best first.
BOUNDARIES = (r"[.!?…]\s+|[。！？]|\n", r"[,;:]\s+|[，；：、]", r"\s+")


class TokenModel(Protocol):
    framing: Framing
    traits: VoiceTraits

    def fits(self, text: str) -> bool:
        """Whether one utterance can say all of it."""

    def begin(self, text: str, voicing: Voicing) -> Utterance: ...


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


def _trimmed(utterance: Utterance, framing: Framing) -> Iterator[Samples]:
    """Without the silence that the models put before and after speech, which would gape between chunks."""
    has_begun = False
    for samples in windows(utterance, framing):
        if not has_begun:
            samples = shaping.from_onset(samples, framing.rate)
            has_begun = bool(len(samples))
        yield shaping.until_silence(samples, framing.rate) if utterance.is_whole else samples
