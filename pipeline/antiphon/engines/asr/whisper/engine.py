"""Embedded speech recognition: Whisper on a window that fits the speech, instead of 30 s of padding."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.audio.pieces import split_at_pauses
from antiphon.engines.asr.guard import spoken_words
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.asr.whisper.loops import cut_loop, repeats_itself
from antiphon.engines.asr.whisper.onnx_runtime import OnnxWhisper
from antiphon.engines.asr.whisper.tokens import MOST_TOKENS, Decoded, Pass
from antiphon.engines.capabilities import embedded
from antiphon.engines.protocols import Asr, Transcript
from antiphon.engines.runtime.batching import Batcher
from antiphon.engines.runtime.job import current_job, note
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.engines.runtime.scheduler import Scheduler, Wider
from antiphon.errors import EngineError
from antiphon.settings import DEFAULT_ASR, AsrSettings

if TYPE_CHECKING:
    from antiphon.engines.asr.whisper.ct2_runtime import WhisperModel

T = TypeVar("T")

_MOST_THREADS = 4
_GPU_BATCH = 8  # on a CPU a batch costs as much as its passes one by one
_PADDING_S = 5  # less is a little quicker, but costs words
_RETRY_PADDING_S = 12
_SPARE_TOKENS = 8
_TOKENS_PER_SECOND = {"en": 8}
_OTHER_TOKENS_PER_SECOND = 16  # the vocabulary spells other languages in smaller pieces

# Attention makes a full window cost more per second, in a step that cannot be interrupted.
_LONGEST = 13 * LISTEN_RATE
_SHORTEST = LISTEN_RATE // 20
_SILENT_PEAK = 2 / 32768
_LOWEST_PEAK = 0.25

# Low, because one real word alone can get a probability of 0.2 and a no-speech estimate of 0.6.
_LEAST_BELIEF = 0.06


def _load(folder: Path, settings: AsrSettings, threads: int, workers: int) -> "OnnxWhisper | WhisperModel":
    if (folder / "model.bin").is_file():
        from antiphon.engines.asr.whisper.ct2_runtime import WhisperModel

        return WhisperModel(folder, settings, threads, workers)
    return OnnxWhisper(folder, settings, threads)


async def open_whisper(settings: AsrSettings, resources: Resources) -> Opened[Asr]:
    asr = await in_thread(
        lambda: WhisperAsr(fetch_whisper(settings, resources.store), settings, resources.scheduler)
    )
    return Opened(
        asr,
        settings.model or DEFAULT_ASR,
        asr.device,
        embedded(batch_size=asr.batch_size, checks_prefix=True),
    )


class WhisperAsr:
    def __init__(self, folder: Path, settings: AsrSettings, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        # A pass leaves cores for another beside it. Workers share one copy of the weights.
        self._threads = min(max(scheduler.cores // 3, 1), _MOST_THREADS)
        self._model = _load(folder, settings, self._threads, scheduler.cores // self._threads)
        # But a user who waits while nothing else runs gets them all.
        self._wide_threads = min(scheduler.cores, _MOST_THREADS)
        can_widen = isinstance(self._model, OnnxWhisper) and self._wide_threads > self._threads
        self._wide_model = OnnxWhisper(folder, settings, self._wide_threads) if can_widen else None
        # In other languages, sampled padding was seen to end a transcript early.
        self._samples_padding = isinstance(self._model, OnnxWhisper) and self._model.language == "en"
        self.device = self._model.device
        self.batch_size = settings.batch_size or (_GPU_BATCH if self.device == "cuda" else 1)
        self._batcher: Batcher[Pass, tuple[Decoded, str]] | None = None
        if self.batch_size > 1 and not isinstance(self._model, OnnxWhisper):
            together = self._model.run_together
            self._batcher = Batcher(
                lambda passes: self._run(lambda _: together(passes)),
                self.batch_size,
                settings.batch_wait_ms / 1000,
            )
        self._tokens_per_second = _TOKENS_PER_SECOND.get(self._model.language or "", _OTHER_TOKENS_PER_SECOND)

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        language = self._model.language
        heard: list[Transcript] = []
        retries = 0
        pieces = split_at_pauses(np.nan_to_num(audio, posinf=0, neginf=0), _LONGEST)
        for piece in filter(_has_sound, pieces):
            limit = _SPARE_TOKENS + self._tokens_per_second * len(piece) // LISTEN_RATE
            decoded, spoken_in = await self._pass(piece, language, _PADDING_S, limit, "" if heard else prefix)
            if self._samples_padding and (decoded.broke_off or not decoded.text.strip()):
                # Sampled padding can make the model stop after a word, or before the first.
                retries += 1
                decoded, _ = await self._pass(piece, spoken_in, _PADDING_S, limit, exact=True)
            if _may_be_a_loop(decoded):
                # Given a longer silence, the model seldom repeats what was said only once.
                retries += 1
                decoded, _ = await self._pass(piece, spoken_in, _RETRY_PADDING_S, min(2 * limit, MOST_TOKENS))
            if (transcript := _words_in(decoded)).text:
                heard.append(transcript)
                language = spoken_in
        note(retries=retries)
        return _joined(heard)

    async def _pass(
        self,
        audio: Samples,
        language: str | None,
        padding_s: float,
        limit: int,
        prefix: str = "",
        exact: bool = False,
    ) -> tuple[Decoded, str]:
        if self._batcher and current_job().uses_hotwords:  # a batch's prompts must be alike
            return await self._batcher.submit(Pass(_raised(audio), language, padding_s, limit))
        seconds = len(audio) / LISTEN_RATE
        how = {"exact": exact or not self._samples_padding} if isinstance(self._model, OnnxWhisper) else {}
        encoded = await self._run(lambda model: model.encode(_raised(audio), padding_s, **how))
        spoken_in: str = language or await self._run(lambda model: model.detect_language(encoded))
        decoded = await self._run(lambda model: model.decode(encoded, spoken_in, seconds, limit, prefix))
        return decoded, spoken_in

    async def _run(self, step: Callable[[Any], T]) -> T:
        """Runs `step` on the model."""
        wider = Wider(partial(step, self._wide_model), self._wide_threads) if self._wide_model else None
        try:
            return await self._scheduler.run(partial(step, self._model), self._threads, wider)
        except Exception as error:  # ONNX Runtime's errors share no base class
            reason = str(error).strip().partition("\n")[0]
            raise EngineError(f"Whisper failed ({reason}); free some memory, or change asr.model") from error


def _has_sound(audio: Samples) -> bool:
    return len(audio) >= _SHORTEST and float(np.ptp(audio)) > 2 * _SILENT_PEAK


def _raised(audio: Samples) -> Samples:
    """Whisper's features keep the absolute level, and it takes faint speech for background."""
    centred: Samples = audio - audio.mean()
    peak = float(np.abs(centred).max())
    return centred * np.float32(min(max(peak, _LOWEST_PEAK), 1) / peak)


def _may_be_a_loop(decoded: Decoded) -> bool:
    text = spoken_words(decoded.text)
    return bool(text) and (decoded.ran_on or repeats_itself(text))


def _words_in(decoded: Decoded) -> Transcript:
    if decoded.probability * (1 - decoded.no_speech) < _LEAST_BELIEF:
        return Transcript("", 0.0)
    text, confidence = spoken_words(decoded.text.replace("\ufffd", "")), decoded.probability
    if decoded.ran_on:
        # A loop predicts itself, so its probability says little.
        text, confidence = cut_loop(text), confidence / 4
    return Transcript(text, confidence)


def _joined(parts: list[Transcript]) -> Transcript:
    if not parts:
        return Transcript("", 0.0)
    confidence = np.average([part.confidence for part in parts], weights=[len(part.text) for part in parts])
    return Transcript(" ".join(part.text for part in parts), float(confidence))
