"""Whisper's two blocking steps on CTranslate2: encode a window, then decode it."""

import math
from dataclasses import dataclass
from pathlib import Path

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.asr.features import FRAMES_PER_SECOND, LogMel
from antiphon.engines.cuda import CUBLAS, SHARING, choose_device, load_libraries
from antiphon.errors import ConfigError, ModelError
from antiphon.settings import AsrSettings

MOST_TOKENS = 224  # half of the decoder's context; the prompt has the other half

_FULL_WINDOW_S = 30
_MOST_HOTWORD_TOKENS = 200
_TIMESTAMPS_PER_SECOND = 50
_SHORTEST_SEGMENT_S = 0.3  # one that starts nearer than this to the audio's end holds no word


@dataclass(frozen=True)
class Decoded:
    text: str
    probability: float  # of its words: the geometric mean over their tokens
    no_speech: float  # the model's own estimate that nobody spoke
    ran_on: bool  # it reached the token limit before the end of the audio


class WhisperModel:
    def __init__(self, folder: Path, settings: AsrSettings, threads: int, workers: int) -> None:
        self.device = choose_device("asr", settings.device, _cuda_obstacle)
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._model = ctranslate2.models.Whisper(
                str(folder),
                self.device,
                compute_type="int8" if self.device == "cpu" else _cuda_precision(),
                intra_threads=threads,
                inter_threads=workers,
            )
        except Exception as error:  # the tokenizer raises a bare Exception
            reason = str(error).strip().partition("\n")[0]
            if "CUDA" in reason:
                raise ModelError(f"asr: Whisper does not load on the GPU ({reason}); {SHARING}") from error
            raise ModelError(
                f"asr.model: {folder} is not a usable Whisper model ({reason}); fetch it again"
            ) from error
        self._log_mel = LogMel(self._model.n_mels)
        self._end = self._token("endoftext")
        self._first_timestamp = self._token("notimestamps") + 1
        self.language = self._checked_language(settings.language)
        self._context = self._hotword_tokens(settings.hotwords)

    def encode(self, audio: Samples, padding_s: float) -> ctranslate2.StorageView:
        """Encode `audio` and `padding_s` of silence, which is what tells the model that speech is over."""
        seconds = min(len(audio) / LISTEN_RATE + padding_s, _FULL_WINDOW_S)
        # Never as short as 2.56 s, where CTranslate2 can mistake the result for features.
        features = self._log_mel(audio, int(max(seconds, 3) * FRAMES_PER_SECOND))
        return self._model.encode(ctranslate2.StorageView.from_array(features[None]))

    def detect_language(self, encoded: ctranslate2.StorageView) -> str:
        token, _ = self._model.detect_language(encoded)[0][0]
        return str(token).strip("<|>")

    def decode(self, encoded: ctranslate2.StorageView, language: str, seconds: float, limit: int) -> Decoded:
        """At most `limit` tokens, for the `seconds` of audio that were encoded."""
        # Timestamps stay on: they cost two tokens, prevent most loops and give away most of the others.
        names = ["startoftranscript", *([language, "transcribe"] if self._model.is_multilingual else [])]
        prompt = [*self._context, *map(self._token, names)]
        (result,) = self._model.generate(
            encoded,
            [prompt],
            beam_size=1,
            max_length=limit + max(limit, len(prompt)),  # CTranslate2 generates at most half of this
            # Kept from writing "(door closes)", as it usually is, the model invents words instead.
            suppress_tokens=list(range(self._end + 1, self._first_timestamp)),
            return_logits_vocab=True,
            return_no_speech_prob=True,
        )
        tokens = result.sequences_ids[0]
        spoken = self._before_padding(tokens, seconds)
        scores = [
            _log_probability(token, logits)
            for token, logits in zip(spoken, result.logits[0], strict=False)
            if self._is_word(token)
        ]
        return Decoded(
            text=self._tokenizer.decode([token for token in spoken if token < self._end]).strip(),
            probability=math.exp(sum(scores) / len(scores)) if scores else 0.0,
            no_speech=result.no_speech_prob,
            ran_on=len(spoken) >= limit,
        )

    def _before_padding(self, tokens: list[int], seconds: float) -> list[int]:
        """`tokens` without the segments that the model itself places after the audio."""
        for index in range(2, len(tokens)):
            starts_segment = min(tokens[index - 1 : index + 1]) >= self._first_timestamp
            time = (tokens[index] - self._first_timestamp) / _TIMESTAMPS_PER_SECOND
            if starts_segment and time > seconds - _SHORTEST_SEGMENT_S:
                return tokens[:index]
        return tokens

    def _is_word(self, token: int) -> bool:
        return token < self._end and bool(self._tokenizer.decode([token]).strip(" .,!?。，！？"))

    def _token(self, name: str) -> int:
        token: int | None = self._tokenizer.token_to_id(f"<|{name}|>")
        if token is None:
            raise ModelError(f"asr.model: its tokenizer.json lacks <|{name}|>; copy the model's own")
        return token

    def _checked_language(self, setting: str) -> str | None:
        """The language's code, or None if it is to be detected."""
        code = setting.lower().replace("_", "-").partition("-")[0]
        if not self._model.is_multilingual:
            if code in ("en", "auto"):
                return "en"
            raise ConfigError(
                f"asr.language is '{setting}', but asr.model knows only English; try openai/whisper-base"
            )
        if code == "auto":
            return None
        token = self._tokenizer.token_to_id(f"<|{code}|>")
        if token not in range(self._token("startoftranscript") + 1, self._token("translate")):
            raise ConfigError(
                f"asr.language: Whisper does not know '{setting}'; use a code such as en, de or zh, or auto"
            )
        return code

    def _hotword_tokens(self, hotwords: tuple[str, ...]) -> list[int]:
        """The hotwords as text that came before the audio, whose spellings the model tends to follow."""
        if not hotwords:
            return []
        tokens = self._tokenizer.encode(f" {', '.join(hotwords)}.", add_special_tokens=False).ids
        if len(tokens) > _MOST_HOTWORD_TOKENS:
            raise ConfigError(
                f"asr.hotwords take {len(tokens)} tokens and {_MOST_HOTWORD_TOKENS} fit; list fewer of them"
            )
        return [self._token("startofprev"), *(token for token in tokens if token < self._end)]


def _cuda_obstacle() -> str | None:
    if not ctranslate2.get_cuda_device_count():
        return "CTranslate2 cannot use this GPU; update the driver to one for CUDA 12 or later"
    return load_libraries(*CUBLAS)


def _cuda_precision() -> str:
    """Not int8, which is no quicker for so short a batch and which some cards lack."""
    return "float16" if "float16" in ctranslate2.get_supported_compute_types("cuda") else "float32"


def _log_probability(token: int, logits: ctranslate2.StorageView) -> float:
    if logits.device != "cpu":
        logits = logits.to(ctranslate2.DataType.float32).to_device(ctranslate2.Device.cpu)
    scores = np.asarray(logits)
    # Tokens this far behind add nothing to the sum, and they are nearly all of the vocabulary.
    rivals = scores[scores > scores[token] - 15]
    return -math.log(np.exp(rivals - scores[token]).sum())
