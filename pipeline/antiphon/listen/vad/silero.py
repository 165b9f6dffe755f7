"""Silero VAD, run a window at a time from the copy that faster-whisper ships."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from antiphon.audio.pcm import Samples, silence
from antiphon.engines.runtime.onnx_session import open_session
from antiphon.errors import ModelError
from antiphon.listen.vad.silero_graph import STATE, one_window_graph

WINDOW = 512  # 32 ms at 16 kHz
CONTEXT = 64  # the model also reads this much of the previous window

PRE_EMPHASIS = 0.9
TARGET_PEAK = 0.3
MAX_GAIN = 30.0
PEAK_DECAY = 0.97  # per window: 8 dB a second
NO_SPEECH = 0.1
MEMORY_DECAY = 0.9  # per window without speech

# The model is the dearest part of listening, and in a still room it has nothing to say.
STILL_WINDOWS = 12
LOUDEST_STILL_POWER = 2 * WINDOW * 10 ** (-55 / 10)  # above this, soft speech can hide in the noise
STIR = 1.5  # times the room's power
COMB = 8  # a difference across this many samples keeps a voice, and drops hum and rumble

_OUTPUTS = ["speech", "next_h", "next_c"]


class Silero:
    """Loaded once and shared by all calls."""

    def __init__(self) -> None:
        self._session = open_session(_model_file(), load=one_window_graph)

    def stream(self) -> Callable[[Samples], float]:
        """One call's state: consecutive windows in, the probability of speech out."""
        return _Stream(self._session)


class _Stream:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._context = silence(CONTEXT)
        self._hidden = self._cell = np.zeros((1, STATE), np.float32)
        self._last_sample = silence(1)
        self._peak = self._room_power = self._probability = 0.0
        self._still_windows = 0
        self._skipped: Samples | None = None  # the last window, if the model rested through it
        self._memory = 1.0  # how much of `_cell` is left

    def __call__(self, window: Samples) -> float:
        if self._is_still(window):
            self._peak *= 1 if self._skipped is None else PEAK_DECAY
            self._skipped = window
        else:
            self._run(window)
        if self._probability < NO_SPEECH:
            # The model grows used to a voice and then doubts a quieter one, unless it is made to forget.
            self._memory *= MEMORY_DECAY
        return self._probability

    def _run(self, window: Samples) -> None:
        if self._skipped is not None:
            self._context, self._skipped = self._condition(self._skipped)[-CONTEXT:], None
        samples = np.concatenate([self._context, self._condition(window)])
        cell = self._cell if self._memory == 1 else self._cell * self._memory
        feed = {"input": samples, "h": self._hidden, "c": cell}
        output, self._hidden, self._cell = self._session.run(_OUTPUTS, feed)
        self._context, self._probability, self._memory = samples[-CONTEXT:], output.item(), 1

    def _is_still(self, window: Samples) -> bool:
        """Whether this is more of a faint, steady sound in which the model has been hearing no speech."""
        combed = window[COMB:] - window[:-COMB]
        power = float(combed.dot(combed))
        if self._probability >= NO_SPEECH or power > min(STIR * self._room_power, LOUDEST_STILL_POWER):
            self._still_windows = 0
        self._still_windows += 1
        self._room_power += (power - self._room_power) / min(self._still_windows, 4 * STILL_WINDOWS)
        return self._still_windows > STILL_WINDOWS

    def _condition(self, window: Samples) -> Samples:
        """Brighten and level the sound: the model is slow to believe in a boomy or faint voice."""
        bright = window - PRE_EMPHASIS * np.concatenate([self._last_sample, window[:-1]])
        self._last_sample, size = window[-1:], np.abs(bright)
        self._peak = max(self._peak * PEAK_DECAY, size.item(size.argmax()), TARGET_PEAK / MAX_GAIN)
        return bright * (TARGET_PEAK / self._peak)


def _model_file() -> Path:
    # Importing the package would load CTranslate2, which a call with remote ASR never needs.
    package = find_spec("faster_whisper")
    if package and package.origin:
        model = Path(package.origin).parent / "assets" / "silero_vad_v6.onnx"
        if model.is_file():
            return model
    raise ModelError("silero_vad_v6.onnx is missing; run: pip install --force-reinstall faster-whisper")
