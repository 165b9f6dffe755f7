"""Runs the stages of a prepared Piper voice. Every method blocks, on one thread."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from piper import PiperConfig

from antiphon.audio.pcm import Samples
from antiphon.engines.runtime.cuda import Placement
from antiphon.engines.runtime.onnx_session import open_session
from antiphon.engines.tts.piper.graph import DURATIONS, Cut
from antiphon.engines.tts.shared.stopwatch import Stopwatch

Tensors = dict[str, NDArray[Any]]

FLOW_BATCH = 256  # frames: after the first window, the flow runs ahead so as to pay for its context rarely


class Stage:
    def __init__(self, path: Path, device: Placement = "cpu") -> None:
        self._session = open_session(path, device=device)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._inputs = [value.name for value in self._session.get_inputs()]

    def run(self, inputs: Tensors, speaker: int) -> Tensors:
        offered = inputs | {"sid": np.array([speaker], np.int64)}
        outputs = self._session.run(None, {name: offered[name] for name in self._inputs})
        return dict(zip(self._outputs, outputs, strict=True))


class PiperModel:
    def __init__(
        self, folder: Path, config: PiperConfig, cuts: Sequence[Cut], device: Placement = "cpu"
    ) -> None:
        self.config = config
        # Alone, the encoder is many small steps whose shapes depend on the data, which suits a CPU.
        self.encoder = Stage(folder / "encoder.onnx", "cpu" if cuts else device)
        self.windowed = [(cut, Stage(folder / f"{cut.name}.onnx", device)) for cut in cuts]


class PiperUtterance:
    """Phonemes whose timing is decided at once, and whose sound is made as it is asked for."""

    def __init__(
        self,
        model: PiperModel,
        ids: Sequence[int],
        speed: float,
        stopwatch: Stopwatch,
        speaker: int | None = None,
    ) -> None:
        config = model.config
        self._speaker = config.default_speaker_id if speaker is None else speaker
        scales = [config.noise_scale, config.length_scale / speed, config.noise_w_scale]
        inputs: Tensors = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        with stopwatch.timing("acoustic"):
            encoded = model.encoder.run(inputs, self._speaker)
        self.durations = encoded.pop(DURATIONS, np.zeros(0)).ravel()  # frames per id, if known
        self._stages, self._stopwatch, self._hop = model.windowed, stopwatch, config.hop_length
        # For the encoder and then each stage: its output so far, and how long that will be in the end.
        self._made: list[Tensors] = [encoded, *({} for _ in self._stages)]
        self._lengths = [_length(encoded)]
        for cut, _ in self._stages:
            self._lengths.append(self._lengths[-1] * cut.upsampling)
        self.frames = self._lengths[-1] // self._hop

    def render(self, start: int, stop: int) -> Samples:
        (audio,) = self._output(len(self._stages), stop * self._hop).values()
        return audio.ravel()[start * self._hop : stop * self._hop]

    def _output(self, depth: int, needed: int) -> Tensors:
        """A stage's output as far as `needed`, running it and those before it only on what is missing."""
        made = self._made[depth]
        if _length(made) >= needed:
            return made
        cut, stage = self._stages[depth - 1]
        start, end = _length(made) // cut.upsampling, self._lengths[depth - 1]
        ahead = FLOW_BATCH if start and cut.name == "flow" else 0
        stop = max(math.ceil(needed / cut.upsampling), start + ahead)
        first, last = max(start - cut.context, 0), min(stop + cut.context, end)
        inputs = self._output(depth - 1, last)
        with self._stopwatch.timing("acoustic" if cut.name == "flow" else "vocoder"):
            outputs = stage.run(
                {name: x[..., first:last].copy() for name, x in inputs.items()}, self._speaker
            )
        exact = slice((start - first) * cut.upsampling, (stop - first) * cut.upsampling)
        for name, x in outputs.items():
            made[name] = np.concatenate([made[name], x[..., exact]], -1) if start else x[..., exact]
        return made


def _length(tensors: Tensors) -> int:
    return next((int(x.shape[-1]) for x in tensors.values()), 0)
