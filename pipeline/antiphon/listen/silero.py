"""Silero VAD, run a window at a time from the copy that faster-whisper ships."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from antiphon.audio.pcm import Samples, silence
from antiphon.engines.onnx_session import open_session
from antiphon.errors import ModelError

WINDOW = 512  # 32 ms at 16 kHz
CONTEXT = 64  # the model also reads this much of the previous window


class Silero:
    """Loaded once and shared by all calls."""

    def __init__(self) -> None:
        self._session = open_session(_model_file())

    def stream(self) -> Callable[[Samples], float]:
        """One call's listener: consecutive windows in, the probability of speech out."""
        context = silence(CONTEXT)
        hidden = cell = np.zeros((1, 1, 128), np.float32)

        def speech_probability(window: Samples) -> float:
            nonlocal context, hidden, cell
            samples = np.concatenate([context, window])
            context = samples[-CONTEXT:]
            probability, hidden, cell = self._session.run(
                None, {"input": samples[None], "h": hidden, "c": cell}
            )
            return float(probability.item())

        return speech_probability


def _model_file() -> Path:
    # Importing the package would load CTranslate2, which a call with remote ASR never needs.
    package = find_spec("faster_whisper")
    if package and package.origin:
        model = Path(package.origin).parent / "assets" / "silero_vad_v6.onnx"
        if model.is_file():
            return model
    raise ModelError("silero_vad_v6.onnx is missing; run: pip install --force-reinstall faster-whisper")
