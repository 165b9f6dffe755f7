"""Whisper on CTranslate2, encoding a window that fits the speech instead of 30 s of padding."""

import math
from pathlib import Path

import ctranslate2
from tokenizers import Tokenizer

from antiphon.audio.pcm import Samples
from antiphon.engines.asr.features import HOP, LogMel
from antiphon.engines.protocols import Transcript
from antiphon.engines.scheduler import Scheduler
from antiphon.engines.store import ModelStore, Source
from antiphon.settings import AsrSettings

DEFAULT_MODEL = "openai/whisper-base"


def fetch_whisper(settings: AsrSettings, store: ModelStore) -> Path:
    source = Source(settings.model or DEFAULT_MODEL, "asr.model")

    def build(target: Path) -> None:
        from antiphon.engines.asr.convert import convert_whisper

        convert_whisper(source, source.files(), target)

    return store.prepare("whisper-ct2-1", source, build)


class WhisperAsr:
    def __init__(self, folder: Path, settings: AsrSettings, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._model = ctranslate2.models.Whisper(
            str(folder), compute_type="int8", intra_threads=1, inter_threads=scheduler.cores
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._log_mel = LogMel(self._model.n_mels)
        self._prompt = [
            "<|startoftranscript|>",
            f"<|{settings.language}|>",
            "<|transcribe|>",
            "<|notimestamps|>",
        ]

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        frames = min(len(audio) // HOP + 500, 3000)
        encoded = await self._scheduler.run(
            lambda: self._model.encode(ctranslate2.StorageView.from_array(self._log_mel(audio, frames)[None]))
        )
        (result,) = await self._scheduler.run(
            lambda: self._model.generate(
                encoded,
                [self._prompt],
                beam_size=1,
                max_length=2 * (8 + len(audio) // 2000),
                return_scores=True,
                return_no_speech_prob=True,
            )
        )
        if result.no_speech_prob > 0.6:
            return Transcript("")
        return Transcript(self._tokenizer.decode(result.sequences_ids[0]).strip(), math.exp(result.scores[0]))
