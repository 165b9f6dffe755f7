"""Whisper's tokens, whichever runtime computes them: the prompt going in, and the words coming out."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.errors import ConfigError, ModelError
from antiphon.settings import AsrSettings

MOST_TOKENS = 224  # half of the decoder's context; the prompt has the other half
TIMESTAMPS_PER_SECOND = 50

_MOST_HOTWORD_TOKENS = 200
_SHORTEST_SEGMENT_S = 0.3  # one that starts nearer than this to the audio's end holds no word

Logits = NDArray[np.float32]


@dataclass(frozen=True)
class Pass:
    audio: Samples
    language: str | None  # none if it is to be detected
    padding_s: float
    limit: int  # of tokens

    @property
    def seconds(self) -> float:
        return len(self.audio) / LISTEN_RATE


@dataclass(frozen=True)
class Decoded:
    text: str
    probability: float  # of its words: the geometric mean over their tokens
    no_speech: float  # the model's own estimate that nobody spoke
    ran_on: bool  # it reached the token limit before the end of the audio
    broke_off: bool = False  # it stopped without the timestamp that closes a segment


def unusable(folder: Path, error: Exception) -> ModelError:
    reason = str(error).strip().partition("\n")[0]
    return ModelError(f"asr.model: {folder} is not a usable Whisper model ({reason}); fetch it again")


class WhisperText:
    def __init__(self, folder: Path, settings: AsrSettings, is_multilingual: bool) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # the tokenizer raises a bare Exception
            raise unusable(folder, error) from error
        self._is_multilingual = is_multilingual
        self.end = self.token("endoftext")
        self.start = self.token("startoftranscript")
        self.first_timestamp = self.token("notimestamps") + 1
        self.no_speech = self.first_timestamp - 2  # its name differs between releases
        # Only these are ruled out. Kept from writing "(door closes)", the model invents words instead.
        self.controls = range(self.end + 1, self.first_timestamp)
        self.languages = range(self.start + 1, self.token("translate"))
        self.language = self._checked_language(settings.language)
        self._context = self._hotword_tokens(settings.hotwords)

    def prompt(self, language: str, with_hotwords: bool = True) -> list[int]:
        # Timestamps stay on: they cost two tokens, prevent most loops and give away most of the others.
        task = [self.token(language), self.token("transcribe")] if self._is_multilingual else []
        return [*(self._context if with_hotwords else []), self.start, *task]

    def spell(self, text: str) -> list[int]:
        return [
            token for token in self._tokenizer.encode(text, add_special_tokens=False).ids if token < self.end
        ]

    def token(self, name: str) -> int:
        token: int | None = self._tokenizer.token_to_id(f"<|{name}|>")
        if token is None:
            raise ModelError(f"asr.model: its tokenizer.json lacks <|{name}|>; copy the model's own")
        return token

    def name(self, token: int) -> str:
        return str(self._tokenizer.id_to_token(token)).strip("<|>")

    def is_past(self, token: int, seconds: float) -> bool:
        """Whether `token` is a timestamp after which `seconds` of audio can hold no word."""
        time = (token - self.first_timestamp) / TIMESTAMPS_PER_SECOND
        return time >= 0 and time > seconds - _SHORTEST_SEGMENT_S

    def read(
        self, tokens: list[int], logits: list[Logits], no_speech: float, seconds: float, limit: int
    ) -> Decoded:
        """`logits` are those that each of `tokens` was chosen from."""
        spoken = self._before_padding(tokens, seconds)
        scores = [
            log_probability(token, row)
            for token, row in zip(spoken, logits, strict=False)
            if self._is_word(token)
        ]
        return Decoded(
            text=self._tokenizer.decode([token for token in spoken if token < self.end]).strip(),
            probability=math.exp(sum(scores) / len(scores)) if scores else 0.0,
            no_speech=no_speech,
            ran_on=len(spoken) >= limit,
            broke_off=0 < len(spoken) < limit and spoken[-1] < self.first_timestamp,
        )

    def _before_padding(self, tokens: list[int], seconds: float) -> list[int]:
        """`tokens` without the segments that the model itself places after the audio."""
        for index in range(2, len(tokens)):
            if tokens[index - 1] >= self.first_timestamp and self.is_past(tokens[index], seconds):
                return tokens[:index]
        return tokens

    def _is_word(self, token: int) -> bool:
        return token < self.end and bool(self._tokenizer.decode([token]).strip(" .,!?。，！？"))

    def _checked_language(self, code: str) -> str | None:
        """The language's code, or None if it is to be detected."""
        if not self._is_multilingual:
            if code in ("en", "auto"):
                return "en"
            raise ConfigError(
                f"asr.language is '{code}', but asr.model knows only English; try openai/whisper-base"
            )
        if code == "auto":
            return None
        if self._tokenizer.token_to_id(f"<|{code}|>") not in self.languages:
            raise ConfigError(
                f"asr.language: Whisper does not know '{code}'; use a code such as en, de or zh, or auto"
            )
        return code

    def _hotword_tokens(self, hotwords: tuple[str, ...]) -> list[int]:
        """The hotwords as text that came before the audio, whose spellings the model tends to follow."""
        if not hotwords:
            return []
        tokens = self.spell(f" {', '.join(hotwords)}.")
        if len(tokens) > _MOST_HOTWORD_TOKENS:
            raise ConfigError(
                f"asr.hotwords take {len(tokens)} tokens and {_MOST_HOTWORD_TOKENS} fit; list fewer of them"
            )
        return [self.token("startofprev"), *tokens]


def log_probability(token: int, logits: Logits) -> float:
    return float(logits[token]) - log_total(logits)


def log_total(logits: Logits) -> float:
    """The logarithm of the sum of their exponentials."""
    best = float(logits.max())
    if best == -math.inf:
        return best
    # Tokens this far behind add nothing to the sum, and they are nearly all of the vocabulary.
    return best + math.log(np.exp(logits[logits > best - 15] - best).sum())
