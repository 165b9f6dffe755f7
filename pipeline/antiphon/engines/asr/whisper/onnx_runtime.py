"""Whisper's two blocking steps on ONNX Runtime, where a guess at the words can be checked in one step."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from antiphon.audio.mel import LogMel
from antiphon.audio.pcm import Samples
from antiphon.engines.asr.whisper.padding import BIAS, Window, sampling_decoder, sampling_encoder
from antiphon.engines.asr.whisper.tokens import (
    TIMESTAMPS_PER_SECOND,
    Decoded,
    Logits,
    WhisperText,
    log_probability,
    log_total,
)
from antiphon.engines.runtime.cuda import Placement
from antiphon.engines.runtime.job import current_job
from antiphon.engines.runtime.onnx_session import open_session, products_overflow
from antiphon.settings import AsrSettings

Tensors = dict[str, NDArray[np.float32]]

_MULTILINGUAL_VOCABULARY = 51865
_LATEST_START_S = 1


@dataclass(frozen=True)
class Heard:
    window: Window
    tensors: Tensors  # each decoder layer's keys and values


class OnnxWhisper:
    device: Placement = "cpu"

    def __init__(self, folder: Path, settings: AsrSettings, threads: int) -> None:
        self._encoder = open_session(
            folder / "encoder.onnx", threads, careful_int8=products_overflow(), load=sampling_encoder
        )
        self._log_mel = LogMel(self._encoder.get_inputs()[0].shape[1])
        self._decoder = open_session(folder / "decoder.onnx", threads, load=sampling_decoder)
        vocabulary = self._decoder.get_outputs()[0].shape[-1]
        self._text = WhisperText(folder, settings, is_multilingual=vocabulary >= _MULTILINGUAL_VOCABULARY)
        self.language = self._text.language

    def encode(self, audio: Samples, padding_s: float, exact: bool = False) -> Heard:
        """Only a sample of the padding is computed, unless `exact`."""
        window = Window.of(len(audio), padding_s, exact)
        names = [output.name for output in self._encoder.get_outputs()]
        feed = {"features": self._log_mel(audio, window.frames)[None], **window.encoder_inputs()}
        return Heard(window, dict(zip(names, self._encoder.run(names, feed), strict=True)))

    def detect_language(self, encoded: Heard) -> str:
        (logits,) = _Reader(self._decoder, encoded).read([self._text.start], [0])
        return self._text.name(max(self._text.languages, key=logits.item))

    def decode(self, encoded: Heard, language: str, seconds: float, limit: int, prefix: str = "") -> Decoded:
        """At most `limit` tokens, for the `seconds` of audio that were encoded.

        `prefix` is a guess, which is checked in one step and kept as far as the model agrees with it.
        """
        text, reader = self._text, _Reader(self._decoder, encoded)
        prompt = text.prompt(language, current_job().uses_hotwords)
        guess = text.spell(prefix if language in ("zh", "ja") else f" {prefix}")[:limit] if prefix else []
        guess = [text.first_timestamp, *guess]  # nearly every transcript opens at zero
        wanted = [prompt.index(text.start), *range(len(prompt) - 1, len(prompt) + len(guess))]
        opening, following, *after = reader.read(prompt + guess, wanted)
        ahead = list(zip(guess, after, strict=True))  # guessed tokens that were read, and what follows each
        unused: list[int] = []  # the rest of a guess that went wrong, which may be right again a word later
        tokens: list[int] = []
        logits: list[Logits] = []
        while (token := self._choose(following, tokens)) != text.end:
            tokens.append(token)
            logits.append(following)
            if len(tokens) == limit or (len(tokens) > 1 and text.is_past(token, seconds)):
                break
            if not ahead or ahead[0][0] != token:
                reader.forget(len(ahead))
                unused = [guessed for guessed, _ in ahead] or unused
                new, unused = (unused[unused.index(token) :], []) if token in unused else ([token], unused)
                ahead = list(zip(new, reader.read(new, list(range(len(new)))), strict=True))
            _, following = ahead.pop(0)
        no_speech = math.exp(log_probability(text.no_speech, opening))
        return text.read(tokens, logits, no_speech, seconds, limit)

    def _choose(self, logits: Logits, tokens: list[int]) -> int:
        """The likeliest token that Whisper's grammar allows: words, between pairs of rising timestamps."""
        text = self._text
        words, times = logits[: text.end], logits[text.first_timestamp :]
        logits[text.controls.start : text.controls.stop] = -np.inf
        stamps = [token - text.first_timestamp for token in tokens if token >= text.first_timestamp]
        if not tokens:
            logits[: text.first_timestamp] = times[_LATEST_START_S * TIMESTAMPS_PER_SECOND + 1 :] = -np.inf
        elif tokens[-1] < text.first_timestamp:
            times[: stamps[-1] + 1] = -np.inf
        elif len(stamps) % 2:  # a segment has just opened
            times[:] = -np.inf
        else:
            words[:] = times[: stamps[-1]] = -np.inf
        # The chance of a timestamp is spread over many, so they are weighed together.
        if log_total(times) > logits[: text.first_timestamp].max():
            return text.first_timestamp + int(times.argmax())
        return int(logits.argmax())


class _Reader:
    """The decoder, part of the way through one text."""

    def __init__(self, decoder: InferenceSession, heard: Heard) -> None:
        self._decoder = decoder
        self._heard = heard
        self._past = {name.replace("heard", "past"): kept[:, :, :0] for name, kept in heard.tensors.items()}
        self._length = 0

    def read(self, tokens: list[int], wanted: list[int]) -> Logits:
        """Append `tokens`, and score what could follow those at the indices `wanted`."""
        feed = {
            BIAS: self._heard.window.bias(len(tokens)),
            "tokens": np.array([tokens], np.int64),
            "positions": np.arange(self._length, self._length + len(tokens), dtype=np.int64),
            "wanted": np.array(wanted, np.int64),
        }
        past = {name: tensor[:, :, : self._length] for name, tensor in self._past.items()}
        outputs = ["logits", *(name.replace("past", "present") for name in past)]
        logits, *present = self._decoder.run(outputs, feed | past | self._heard.tensors)
        self._past, self._length = dict(zip(past, present, strict=True)), self._length + len(tokens)
        return np.asarray(logits[0])

    def forget(self, count: int) -> None:
        self._length -= count
