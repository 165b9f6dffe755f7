"""Whisper's two blocking steps on ONNX Runtime, where a guess at the words can be checked in one step."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from antiphon.audio.mel import LogMel
from antiphon.audio.pcm import Samples
from antiphon.engines.asr.whisper.tokens import (
    TIMESTAMPS_PER_SECOND,
    Decoded,
    Logits,
    WhisperText,
    log_probability,
    log_total,
)
from antiphon.engines.runtime.cuda import Placement
from antiphon.engines.runtime.onnx_session import open_session, products_overflow
from antiphon.settings import AsrSettings

Heard = dict[str, NDArray[np.float32]]  # a window, as each decoder layer's keys and values

_MULTILINGUAL_VOCABULARY = 51865
_LATEST_START_S = 1


class AudioEncoder:
    def __init__(self, folder: Path, threads: int) -> None:
        self._session = open_session(folder / "encoder.onnx", threads, careful_int8=products_overflow())
        self._log_mel = LogMel(self._session.get_inputs()[0].shape[1])

    def __call__(self, audio: Samples, padding_s: float) -> Heard:
        names = [output.name for output in self._session.get_outputs()]
        tensors = self._session.run(names, {"features": self._log_mel.window(audio, padding_s)[None]})
        return dict(zip(names, tensors, strict=True))


class OnnxWhisper:
    device: Placement = "cpu"

    def __init__(self, folder: Path, settings: AsrSettings, threads: int) -> None:
        self._encoder = AudioEncoder(folder, threads)
        self._decoder = open_session(folder / "decoder.onnx", threads)
        vocabulary = self._decoder.get_outputs()[0].shape[-1]
        self._text = WhisperText(folder, settings, is_multilingual=vocabulary >= _MULTILINGUAL_VOCABULARY)
        self.language = self._text.language

    def encode(self, audio: Samples, padding_s: float) -> Heard:
        return self._encoder(audio, padding_s)

    def detect_language(self, encoded: Heard) -> str:
        (logits,) = _Reader(self._decoder, encoded).read([self._text.start], [0])
        return self._text.name(max(self._text.languages, key=logits.item))

    def decode(self, encoded: Heard, language: str, seconds: float, limit: int, prefix: str = "") -> Decoded:
        """At most `limit` tokens, for the `seconds` of audio that were encoded.

        `prefix` is a guess, which is checked in one step and kept as far as the model agrees with it.
        """
        text, reader = self._text, _Reader(self._decoder, encoded)
        prompt = text.prompt(language)
        opening, following = reader.read(prompt, [prompt.index(text.start), len(prompt) - 1])
        guess = text.spell(prefix if language in ("zh", "ja") else f" {prefix}")[:limit] if prefix else []
        tokens: list[int] = []
        logits: list[Logits] = []
        ahead: list[tuple[int, Logits]] = []  # guessed tokens that have been read, and what follows each
        while (token := self._choose(following, tokens)) != text.end:
            tokens.append(token)
            logits.append(following)
            if len(tokens) == limit or (len(tokens) > 1 and text.is_past(token, seconds)):
                break
            if not ahead or ahead[0][0] != token:
                reader.forget(len(ahead))
                new, guess = [token, *guess], []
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
        self._past = {name.replace("heard", "past"): tensor[:, :, :0] for name, tensor in heard.items()}
        self._length = 0

    def read(self, tokens: list[int], wanted: list[int]) -> Logits:
        """Append `tokens`, and score what could follow those at the indices `wanted`."""
        feed = {
            "tokens": np.array([tokens], np.int64),
            "positions": np.arange(self._length, self._length + len(tokens), dtype=np.int64),
            "wanted": np.array(wanted, np.int64),
        }
        past = {name: tensor[:, :, : self._length] for name, tensor in self._past.items()}
        outputs = ["logits", *(name.replace("past", "present") for name in past)]
        logits, *present = self._decoder.run(outputs, feed | past | self._heard)
        self._past, self._length = dict(zip(past, present, strict=True)), self._length + len(tokens)
        return np.asarray(logits[0])

    def forget(self, count: int) -> None:
        self._length -= count
