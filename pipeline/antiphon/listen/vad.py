"""Finds the user's voice in the microphone signal, 10 ms at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import webrtcvad

from antiphon.audio.pcm import LISTEN_RATE, Samples, level_db, silence, to_pcm16
from antiphon.listen.room import Room
from antiphon.listen.silero import WINDOW

FRAME = 160  # 10 ms at 16 kHz


@dataclass(frozen=True)
class Voiced:
    """A stretch of the user's voice, in samples since the first frame."""

    start: int
    end: int


class VoiceDetector:
    def __init__(self, speech_probability: Callable[[Samples], float]) -> None:
        self._speech_probability = speech_probability
        self._webrtc = webrtcvad.Vad(0)
        self._room = Room()
        self._pending = silence(0)
        self._probability = 0.0
        self._now = self._start = 0
        self._last_sound = -LISTEN_RATE

    @property
    def stirring(self) -> bool:
        return self._last_sound == self._now and self._now - self._start <= 12 * FRAME

    @property
    def noise_db(self) -> float:
        return self._room.noise_db

    def push(self, frame: Samples, echo_db: float = -100.0) -> Voiced | None:
        self._now += FRAME
        self._pending = np.concatenate([self._pending, frame])
        if len(self._pending) >= WINDOW:
            self._probability = self._speech_probability(self._pending[:WINDOW])
            self._pending = self._pending[WINDOW:]
        level = level_db(frame)
        active = self._webrtc.is_speech(to_pcm16(frame), LISTEN_RATE)
        sound = active and level > max(self._room.threshold_db, echo_db)
        if sound:
            if self._now - self._last_sound > 10 * FRAME:
                self._start = self._now - FRAME
            self._last_sound = self._now
        voiced = sound and self._probability > 0.4
        if level > echo_db:
            self._room.hear(level, voiced)
        return Voiced(self._start, self._now) if voiced else None
