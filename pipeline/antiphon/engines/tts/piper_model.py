"""Runs the stages of a prepared Piper voice. Every method blocks, on one thread."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from piper import PiperConfig

from antiphon.audio.pcm import Samples
from antiphon.engines.onnx_session import open_session
from antiphon.engines.tts.piper_graph import DURATIONS

Tensors = dict[str, NDArray[Any]]

FLOW_BATCH = 256  # frames: after the first window, the flow runs ahead so as to pay for its context rarely


class Stopwatch:
    def __init__(self) -> None:
        self.microseconds: Counter[str] = Counter()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.microseconds[name] += round(1e6 * (time.perf_counter() - start))


class Stage:
    def __init__(self, path: Path, speaker: int, context: int = 0) -> None:
        self.context = context
        self._session = open_session(path)
        self._outputs = [output.name for output in self._session.get_outputs()]
        has_speakers = any(value.name == "sid" for value in self._session.get_inputs())
        self._speaker = {"sid": np.array([speaker], np.int64)} if has_speakers else {}

    def run(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._outputs, self._session.run(None, inputs | self._speaker), strict=True))

    def run_window(self, inputs: Tensors, start: int, stop: int) -> Tensors:
        """What `run` would give for these frames, at the cost of only them and their context."""
        first, last = max(start - self.context, 0), min(stop + self.context, _length(inputs))
        outputs = self.run({name: np.ascontiguousarray(x[..., first:last]) for name, x in inputs.items()})
        scale = _length(outputs) // (last - first)
        return {name: x[..., (start - first) * scale : (stop - first) * scale] for name, x in outputs.items()}


class Model:
    def __init__(self, folder: Path, config: PiperConfig, contexts: Mapping[str, int]) -> None:
        self.config = config
        speaker = config.default_speaker_id
        self.encoder = Stage(folder / "encoder.onnx", speaker)
        self.windowed = {
            name: Stage(folder / f"{name}.onnx", speaker, size) for name, size in contexts.items()
        }


class Utterance:
    """Phonemes whose timing is decided at once, and whose sound is made as it is asked for."""

    def __init__(self, model: Model, ids: Sequence[int], speed: float, stopwatch: Stopwatch) -> None:
        config = model.config
        scales = [config.noise_scale, config.length_scale / speed, config.noise_w_scale]
        inputs: Tensors = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        with stopwatch.timing("acoustic"):
            self._encoded = model.encoder.run(inputs)
        self._model, self._stopwatch = model, stopwatch
        self._latent: Tensors = {}
        self._hop = config.hop_length
        self.durations = self._encoded.pop(DURATIONS, np.zeros(0)).ravel()  # frames per id, if known
        self.frames = _length(self._encoded) // (1 if model.windowed else self._hop)

    def render(self, start: int, stop: int) -> Samples:
        if not self._model.windowed:
            return _samples(self._encoded)[start * self._hop : stop * self._hop]
        vocoder = self._model.windowed["vocoder"]
        with self._stopwatch.timing("acoustic"):
            self._extend_latent(min(stop + vocoder.context, self.frames))
        with self._stopwatch.timing("vocoder"):
            return _samples(vocoder.run_window(self._latent, start, stop))

    def _extend_latent(self, needed: int) -> None:
        flow = self._model.windowed["flow"]
        if not self._latent:
            self._latent = flow.run_window(self._encoded, 0, needed)
        elif (known := _length(self._latent)) < needed:
            more = flow.run_window(self._encoded, known, min(max(needed, known + FLOW_BATCH), self.frames))
            self._latent = {name: np.concatenate([x, more[name]], -1) for name, x in self._latent.items()}


def _length(tensors: Tensors) -> int:
    return int(next(iter(tensors.values())).shape[-1])


def _samples(tensors: Tensors) -> Samples:
    return next(iter(tensors.values())).ravel()
