"""Level, edges and pauses for speech that is heard before all of it exists."""

import math

import numpy as np

from antiphon.audio.pcm import Samples, level_db

AUDIBLE = 0.01
FAINT = 0.003  # an "f" or "h" on its way up, or a last sound dying away
SOFT_ONSET_S = 0.03
FADE_S = 0.002
KNEE, CEILING = 0.7, 0.98
SENTENCE_PAUSE_S, CLAUSE_PAUSE_S, WORD_PAUSE_S = 0.25, 0.12, 0.01


def amplify(samples: Samples, gain: float) -> Samples:
    """A steady gain, with the rare peak above the knee rounded off instead of clipped."""
    louder = samples * np.float32(gain)
    peaks = np.abs(louder) > KNEE
    room = CEILING - KNEE
    louder[peaks] = np.sign(louder[peaks]) * (KNEE + room * np.tanh((np.abs(louder[peaks]) - KNEE) / room))
    return louder


def from_onset(samples: Samples, rate: int) -> Samples:
    """Without the leading silence, but with the first sound's soft start. Empty if nothing is audible."""
    audible = np.flatnonzero(np.abs(samples) > AUDIBLE)
    if not len(audible):
        return samples[:0]
    earliest = max(int(audible[0]) - round(SOFT_ONSET_S * rate), 0)
    onset = earliest + int(np.argmax(np.abs(samples[earliest:]) > FAINT))
    fade = round(FADE_S * rate)
    return _fade_in(samples[max(onset - fade, 0) :], fade)


def until_silence(samples: Samples, rate: int) -> Samples:
    return from_onset(samples[::-1], rate)[::-1]


def pause_after(text: str) -> float:
    """Seconds. Text cut in mid-sentence runs straight on."""
    last = text.rstrip().rstrip("\"'”’»)]」』）》】")[-1:]
    if last in ".!?…。！？।؟" or text.endswith("\n"):
        return SENTENCE_PAUSE_S
    return CLAUSE_PAUSE_S if last in ",;:–—，；：、،" else WORD_PAUSE_S


def _fade_in(samples: Samples, length: int) -> Samples:
    faded = samples.copy()
    faded[:length] *= np.linspace(0, 1, length, dtype=np.float32)[: len(faded)]
    return faded


CALIBRATION = "One, 2, 3, 45 and 678."  # every language can read numbers
LEVEL_DB = -24  # without noise; real speech comes out about 2 dB louder
MOST_GAIN = 8


def gain_for(calibration: Samples) -> float:
    """`calibration` is the voice's reading of CALIBRATION."""
    if not len(calibration):
        return 1
    return min(math.pow(10, (LEVEL_DB - level_db(calibration)) / 20), MOST_GAIN)
