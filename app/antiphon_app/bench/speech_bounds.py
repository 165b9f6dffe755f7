"""Finds where speech starts and ends in a recording, apart from any server's opinion of it."""

import numpy as np

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, level_db
from antiphon.audio.resample import resample
from antiphon.listen.vad.silero import WINDOW, Silero

STEP_S = 0.01
SHORTEST_RUN = 3  # windows; anything shorter is a click
LATE_ONSET_S = 0.1  # how long the model may take to believe in a voice
BELOW_PEAK_DB = 30
ABOVE_FLOOR_DB = 10


def speech_bounds(audio: Samples, silero: Silero) -> tuple[float, float] | None:
    """The model finds the voice. It lingers, which would shorten every wait, so loudness sets the edges."""
    heard = resample(audio, CALL_RATE, LISTEN_RATE)
    windows = np.pad(heard, (0, -len(heard) % WINDOW + SHORTEST_RUN * WINDOW)).reshape(-1, WINDOW)
    is_voice = np.array(list(map(silero.stream(), windows))) > 0.5
    runs = np.flatnonzero(np.convolve(is_voice, np.ones(SHORTEST_RUN), "valid") == SHORTEST_RUN)
    if not len(runs):
        return None
    window_s = WINDOW / LISTEN_RATE
    first = max(0, int((runs[0] * window_s - LATE_ONSET_S) / STEP_S))
    last = int((runs[-1] + SHORTEST_RUN) * window_s / STEP_S)
    step = round(STEP_S * LISTEN_RATE)
    levels = np.array([level_db(heard[at : at + step]) for at in range(0, len(heard), step)])
    peak = levels[first:last].max()
    threshold = min(max(peak - BELOW_PEAK_DB, np.percentile(levels, 10) + ABOVE_FLOOR_DB), peak - 6)
    loud = first + np.flatnonzero(levels[first:last] >= threshold)
    return float(loud[0] * STEP_S), float((loud[-1] + 1) * STEP_S)
