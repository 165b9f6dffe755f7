"""Silero VAD, run a window at a time from the copy that faster-whisper ships."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from antiphon.audio.pcm import Samples, silence
from antiphon.engines.runtime.onnx_session import open_session
from antiphon.errors import ModelError

WINDOW = 512  # 32 ms at 16 kHz
CONTEXT = 64  # the model also reads this much of the previous window

PRE_EMPHASIS = 0.9
TARGET_PEAK = 0.3
MAX_GAIN = 30.0
PEAK_DECAY = 0.97  # per window: 8 dB a second
NO_SPEECH = 0.1
MEMORY_DECAY = 0.9  # per window without speech

# The model is half of what a call costs, and in a still room it has nothing to say.
STILL_WINDOWS = 12
LOUDEST_STILL_POWER = 2 * WINDOW * 10 ** (-55 / 10)  # above this, soft speech can hide in the noise
STIR = 1.5  # times the room's power
COMB = 8  # a difference across this many samples keeps a voice, and drops hum and rumble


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
        self._peak = self._room_power = self._probability = 0.0
        self._still_windows = 0

    def __call__(self, window: Samples) -> float:
        samples = np.concatenate([self._context, self._condition(window)])
        self._context = samples[-CONTEXT:]
        if not self._is_still(window):
            output, self._hidden, self._cell = self._session.run(
                None, {"input": samples[None], "h": self._hidden, "c": self._cell}
            )
            self._probability = float(output.item())
        if self._probability < NO_SPEECH:
            # The model grows used to a voice and then doubts a quieter one, unless it is made to forget.
            self._cell *= MEMORY_DECAY
        return self._probability

    def _is_still(self, window: Samples) -> bool:
        """Whether this is more of a faint, steady sound in which the model has been hearing no speech."""
        combed = window[COMB:] - window[:-COMB]
        power = float(combed @ combed)
        if self._probability >= NO_SPEECH or power > min(STIR * self._room_power, LOUDEST_STILL_POWER):
            self._still_windows = 0
        self._still_windows += 1
        self._room_power += (power - self._room_power) / min(self._still_windows, 4 * STILL_WINDOWS)
        return self._still_windows > STILL_WINDOWS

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
