"""A synthetic voice, and a speech model that believes in it."""

import numpy as np

from antiphon.audio.pcm import level_db
from antiphon.listen.vad.detector import FRAME

RATE = 16_000


def hum(seconds, level_db=-20, rate=RATE):
    """A vowel-like buzz with sharp edges. Its pitch and loudness waver, as no machine's would."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(150 + 30 * np.sin(2 * np.pi * 1.3 * time)) / rate
    wave = sum(np.sin(harmonic * phase) / harmonic**0.5 for harmonic in range(1, 16))
    wave *= 1 + 0.3 * np.cos(2 * np.pi * 4 * time)
    return (wave * 10 ** (level_db / 20) / np.sqrt(np.mean(wave**2))).astype(np.float32)


def loudness_model(above_db=-50):
    """Stands in for `Silero().stream()`: every loud window is speech."""
    return lambda window: float(level_db(window) > above_db)


def quiet(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def hiss(seconds, level_db):
    return np.random.default_rng(0).normal(0, 10 ** (level_db / 20), round(seconds * RATE)).astype(np.float32)


def stretches(detector, audio, echo_db=-100.0):
    """Feed a voice detector; return the (start, end) seconds of each stretch that it reports."""
    count = len(audio) // FRAME
    found = detector.push(audio[: count * FRAME], [echo_db] * count)
    ends = {voiced.start: voiced.end for voiced in found if voiced}
    return [(start / RATE, end / RATE) for start, end in ends.items()]
