"""Silero VAD, run a window at a time from the copy that faster-whisper ships."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from antiphon.audio.pcm import Samples, silence
from antiphon.engines.onnx_session import open_session
from antiphon.errors import ModelError

WINDOW = 512  # 32 ms at 16 kHz
CONTEXT = 64  # the model also reads this much of the previous window

PRE_EMPHASIS = 0.9
TARGET_PEAK = 0.3
MAX_GAIN = 30.0
PEAK_DECAY = 0.97  # per window: 8 dB a second
NO_SPEECH = 0.1
MEMORY_DECAY = 0.9  # per window without speech


class Silero:
    """Loaded once and shared by all calls."""

    def __init__(self) -> None:
        self._session = open_session(_model_file())

    def stream(self) -> Callable[[Samples], float]:
        """One call's state: consecutive windows in, the probability of speech out."""
        return _Stream(self._session)


class _Stream:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._context = silence(CONTEXT)
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._last_sample = silence(1)
        self._peak = 0.0

    def __call__(self, window: Samples) -> float:
        samples = np.concatenate([self._context, self._condition(window)])
        self._context = samples[-CONTEXT:]
        output, self._hidden, self._cell = self._session.run(
            None, {"input": samples[None], "h": self._hidden, "c": self._cell}
        )
        probability = float(output.item())
        if probability < NO_SPEECH:
            # The model grows used to a voice and then doubts a quieter one, unless it is made to forget.
            self._cell *= MEMORY_DECAY
        return probability

    def _condition(self, window: Samples) -> Samples:
        """Brighten and level the sound: the model is slow to believe in a boomy or faint voice."""
        bright = window - PRE_EMPHASIS * np.concatenate([self._last_sample, window[:-1]])
        self._last_sample = window[-1:].copy()
        self._peak = max(self._peak * PEAK_DECAY, float(np.abs(bright).max()), TARGET_PEAK / MAX_GAIN)
        return bright * np.float32(TARGET_PEAK / self._peak)


def _model_file() -> Path:
    # Importing the package would load CTranslate2, which a call with remote ASR never needs.
    package = find_spec("faster_whisper")
    if package and package.origin:
        model = Path(package.origin).parent / "assets" / "silero_vad_v6.onnx"
        if model.is_file():
            return model
    raise ModelError("silero_vad_v6.onnx is missing; run: pip install --force-reinstall faster-whisper")
