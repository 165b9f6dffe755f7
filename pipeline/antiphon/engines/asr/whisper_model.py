"""Whisper's two blocking steps on CTranslate2, for a GPU and for models that come in its format."""

from pathlib import Path

import ctranslate2
import numpy as np

from antiphon.audio.pcm import Samples
from antiphon.engines.asr.features import LogMel
from antiphon.engines.asr.whisper_text import Decoded, Logits, WhisperText, unusable
from antiphon.engines.cuda import CUBLAS, SHARING, choose_device, load_libraries
from antiphon.errors import ModelError
from antiphon.settings import AsrSettings


class WhisperModel:
    def __init__(self, folder: Path, settings: AsrSettings, threads: int, workers: int) -> None:
        self.device = choose_device("asr", settings.device, _cuda_obstacle)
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
        token, _ = self._model.detect_language(encoded)[0][0]
        return str(token).strip("<|>")

    def decode(
        self, encoded: ctranslate2.StorageView, language: str, seconds: float, limit: int, prefix: str = ""
    ) -> Decoded:
        """`prefix` goes unused: CTranslate2 takes as long over a forced token as over a free one."""
        prompt = self._text.prompt(language)
        (result,) = self._model.generate(
            encoded,
            [prompt],
            beam_size=1,
            max_length=limit + max(limit, len(prompt)),  # CTranslate2 generates at most half of this
            suppress_tokens=list(self._text.controls),
            return_logits_vocab=True,
            return_no_speech_prob=True,
        )
        logits = [_on_cpu(step) for step in result.logits[0]]
        return self._text.read(result.sequences_ids[0], logits, result.no_speech_prob, seconds, limit)


def _cuda_obstacle() -> str | None:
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
