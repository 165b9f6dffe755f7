"""Whisper's two blocking steps on CTranslate2, for a GPU and for models that come in its format."""

from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import numpy as np

from antiphon.audio.mel import LogMel
from antiphon.audio.pcm import Samples
from antiphon.engines.asr.whisper.tokens import Decoded, Logits, Pass, WhisperText, unusable
from antiphon.engines.runtime.cuda import CUBLAS, SHARING, choose_device, load_libraries
from antiphon.engines.runtime.job import current_job
from antiphon.errors import ModelError
from antiphon.settings import AsrSettings


class WhisperModel:
    def __init__(self, folder: Path, settings: AsrSettings, threads: int, workers: int) -> None:
        self.device = choose_device("asr", settings.device, cuda_obstacle)
        try:
            self._model = ctranslate2.models.Whisper(
                str(folder),
                self.device,
                compute_type="int8" if self.device == "cpu" else _cuda_precision(),
                intra_threads=threads,
                inter_threads=workers,
            )
        except Exception as error:  # its errors share no base class
            if "CUDA" in (reason := str(error).strip().partition("\n")[0]):
                raise ModelError(f"asr: Whisper does not load on the GPU ({reason}); {SHARING}") from error
            raise unusable(folder, error) from error
        self._log_mel = LogMel(self._model.n_mels)
        self._text = WhisperText(folder, settings, self._model.is_multilingual)
        self.language = self._text.language

    def encode(self, audio: Samples, padding_s: float) -> ctranslate2.StorageView:
        features = self._log_mel.window(audio, padding_s)
        return self._model.encode(ctranslate2.StorageView.from_array(features[None]))

    def detect_language(self, encoded: ctranslate2.StorageView) -> str:
        return self._detect(encoded)[0]

    def decode(
        self, encoded: ctranslate2.StorageView, language: str, seconds: float, limit: int, prefix: str = ""
    ) -> Decoded:
        """`prefix` goes unused: CTranslate2 takes as long over a forced token as over a free one."""
        return self._decode(encoded, [(language, seconds, limit)], current_job().uses_hotwords)[0]

    def run_together(self, passes: Sequence[Pass]) -> list[tuple[Decoded, str]]:
        """Every step of each pass, in one batch. Shorter clips get more silence, which does no harm."""
        longest_s = max(one.seconds + one.padding_s for one in passes)
        frames = self._log_mel.frames_in(longest_s)
        features = np.stack([self._log_mel(one.audio, frames) for one in passes])
        encoded = self._model.encode(ctranslate2.StorageView.from_array(features))
        languages = [one.language or "" for one in passes]
        if not all(languages):
            languages = [
                given or found for given, found in zip(languages, self._detect(encoded), strict=True)
            ]
        orders = [(spoken, one.seconds, one.limit) for spoken, one in zip(languages, passes, strict=True)]
        return list(zip(self._decode(encoded, orders, with_hotwords=True), languages, strict=True))

    def _detect(self, encoded: ctranslate2.StorageView) -> list[str]:
        return [str(likeliest[0][0]).strip("<|>") for likeliest in self._model.detect_language(encoded)]

    def _decode(
        self, encoded: ctranslate2.StorageView, orders: list[tuple[str, float, int]], with_hotwords: bool
    ) -> list[Decoded]:
        """`orders` has the language, seconds and token limit of each clip in `encoded`."""
        prompts = [self._text.prompt(language, with_hotwords) for language, _, _ in orders]
        most = max(limit for _, _, limit in orders)
        results = self._model.generate(
            encoded,
            prompts,
            beam_size=1,
            max_length=most + max(most, len(prompts[0])),  # CTranslate2 generates at most half of this
            suppress_tokens=list(self._text.controls),
            return_logits_vocab=True,
            return_no_speech_prob=True,
        )
        decoded = []
        for result, (_, seconds, limit) in zip(results, orders, strict=True):
            tokens, logits = result.sequences_ids[0][:limit], list(map(_on_cpu, result.logits[0][:limit]))
            decoded.append(self._text.read(tokens, logits, result.no_speech_prob, seconds, limit))
        return decoded


def cuda_obstacle() -> str | None:
    if not ctranslate2.get_cuda_device_count():
        return "CTranslate2 cannot use this GPU; update the driver to one for CUDA 12 or later"
    return load_libraries(*CUBLAS)


def _cuda_precision() -> str:
    """Not int8, which is no quicker for so short a batch and which some cards lack."""
    return "float16" if "float16" in ctranslate2.get_supported_compute_types("cuda") else "float32"


def _on_cpu(logits: ctranslate2.StorageView) -> Logits:
    if logits.device != "cpu":
        logits = logits.to(ctranslate2.DataType.float32).to_device(ctranslate2.Device.cpu)
    return np.asarray(logits)
