"""Finds the user's voice in the microphone signal, 10 ms at a time.

Three witnesses must agree. WebRTC's detector says that there is a sound, Silero that it is speech,
and its level against the room that it is the user's. Level also places both edges, because Silero
is late to start and slow to stop.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import webrtcvad

from antiphon.audio.pcm import LISTEN_RATE, Samples, level_db, silence, to_pcm16
from antiphon.listen.vad.noise_floor import SILENT_DB, FrameLevel, NoiseFloor
from antiphon.listen.vad.silero import WINDOW

FRAME = 160  # 10 ms at 16 kHz
MS = LISTEN_RATE // 1000

# Margins over the room's background. It takes most to begin, less to go on, least to trail off.
BEGIN_DB = 7.5
GO_ON_DB = 4.5
TRAIL_DB = 1.0
SURE_DB = 2.0  # enough when Silero is sure, in a room that does not fool it
TOWER_DB = 12.0
DEPTH_DB = 34.0  # further below the user than this is breath or reverberation

# Silero's probabilities. A sound that stands well clear of the room needs little else in its favour.
CLEAR_DB = 12.0
BEGIN_CLEAR = 0.25
MURMUR_DB = 20.0  # a sound this far below the user is often a breath or a smack of the lips
BEGIN_MURMUR = 0.5
SURE = 0.75
GO_ON = 0.2

BEGIN_FRAMES = 3  # a click is shorter
TOWER_FRAMES = 10  # and a clatter is shorter than this
BURST_GAP = 100 * MS  # loud frames this close are one sound, as the "s" and "top" of "stop" are
STRETCH_GAP = 200 * MS
PHRASE_GAP = 500 * MS
TURN_GAP = 700 * MS
LONGEST_TRAIL = 250 * MS
LONGEST_STIR = 120 * MS
LONGEST_BACKDATING = 300 * MS

_TAPER = np.hanning(2 * FRAME) / np.linalg.norm(np.hanning(2 * FRAME))
_LOW_ANGLES = 2 * np.pi * np.outer(np.arange(0, 300, 50), np.arange(2 * FRAME)) / LISTEN_RATE
_LOW_WAVES = np.concatenate([np.cos(_LOW_ANGLES), np.sin(_LOW_ANGLES[1:])])
_LOW_WAVES /= np.linalg.norm(_LOW_WAVES, axis=1, keepdims=True)
_TAPERED_LOW_WAVES, _TAPER_POWER = (_LOW_WAVES * _TAPER).T.copy(), _TAPER**2
_LONG_AGO = -LISTEN_RATE


@dataclass(frozen=True)
class Voiced:
    """A stretch of the user's voice, in samples since the first frame."""

    start: int
    end: int


@dataclass
class _Burst:
    """A run of frames that are loud enough to be the user."""

    start: int
    end: int
    frames: int = 0


class VoiceDetector:
    def __init__(self, speech_probability: Callable[[Samples], float]) -> None:
        self._speech_probability = speech_probability
        self._webrtc = webrtcvad.Vad(0)
        self._noise = NoiseFloor()
        self._recent = silence(WINDOW)
        self._now = 0
        self._probability = 0.0
        self._audible_frames = 0
        self._burst = _Burst(_LONG_AGO, _LONG_AGO)
        self._stretch = Voiced(_LONG_AGO, _LONG_AGO)
        self._last_loud_voice = _LONG_AGO

    @property
    def stirring(self) -> bool:
        """A sound has just begun that may yet be confirmed as the user's voice."""
        return (
            self._stretch.end <= self._burst.start
            and self._now - self._burst.end < BEGIN_FRAMES * FRAME
            and self._now - self._burst.start <= LONGEST_STIR
        )

    @property
    def noise_db(self) -> float:
        return self._noise.noise_db

    @property
    def clearance_db(self) -> float:
        """How far the user's loud syllables stand above the room."""
        return self._noise.last_user_db - self._noise.noise_db

    def push(self, frames: Samples, echo_dbs: Sequence[float]) -> Iterator[Voiced | None]:
        """Yields, for each frame in turn, the stretch of the user's voice that it begins or extends.

        `echo_dbs` has the level that the assistant's own voice may have in each. The frames are measured
        together, since NumPy takes hardly longer over several than over one.
        """
        audio = np.concatenate([self._recent, frames])
        self._recent, pcm = audio[-WINDOW:], to_pcm16(frames)
        for at, level in enumerate(_voice_band_dbs(audio[WINDOW - FRAME :])):
            self._now += FRAME
            end = WINDOW + (at + 1) * FRAME
            if (beyond := self._now % WINDOW) < FRAME:
                self._probability = self._speech_probability(audio[end - beyond - WINDOW : end - beyond])
            echo = echo_dbs[at] > SILENT_DB and level_db(audio[end - FRAME : end]) <= echo_dbs[at]
            is_sound = self._webrtc.is_speech(pcm[2 * FRAME * at : 2 * FRAME * (at + 1)], LISTEN_RATE)
            yield self._judge(level, is_sound, echo)

    def _judge(self, level: float, is_sound: bool, echo: bool) -> Voiced | None:
        margin = level - self._noise.background_db
        mid_stretch = self._now - self._stretch.end <= STRETCH_GAP
        # WebRTC's detector tires of a long, soft sound, so it has a say only in beginnings.
        active = is_sound or mid_stretch
        audible = active and not echo and margin > TRAIL_DB and level > self._noise.user_db - DEPTH_DB
        self._audible_frames = self._audible_frames + 1 if audible else 0

        if audible and margin > self._margin_needed():
            self._extend_burst()
        voiced = self._goes_on() if mid_stretch else self._begins(level)
        voiced = voiced or (audible and self._towers_over_babble(margin))
        self._noise.hear(FrameLevel(level, self._probability, voiced, echo))
        if not voiced:
            return None

        if margin > BEGIN_DB:
            self._last_loud_voice = self._now
        onset = max(self._burst.start, self._now - LONGEST_BACKDATING, self._stretch.end)
        self._stretch = Voiced(self._stretch.start if mid_stretch else onset, self._now)
        return self._stretch

    def _margin_needed(self) -> float:
        if self._probability > SURE and self._noise.babbling is False:
            return SURE_DB
        return GO_ON_DB if self._now - self._last_loud_voice <= PHRASE_GAP else BEGIN_DB

    def _extend_burst(self) -> None:
        if self._now - self._burst.end > BURST_GAP:
            self._burst = _Burst(self._now - FRAME, self._now)
        self._burst.end = self._now
        self._burst.frames += 1

    def _begins(self, level: float) -> bool:
        # A breath soon after a word often means that more is coming. A later one would only pause the reply.
        is_murmur = level < self._noise.last_user_db - MURMUR_DB and self._now - self._stretch.end > TURN_GAP
        clear = level - self._noise.trough_db > CLEAR_DB
        needed = (BEGIN_MURMUR if is_murmur else BEGIN_CLEAR) if clear else SURE
        return (
            self._burst.end == self._now and self._burst.frames >= BEGIN_FRAMES and self._probability > needed
        )

    def _towers_over_babble(self, margin: float) -> bool:
        """In a crowd Silero may miss a short word altogether, so level and length must do."""
        return bool(self._noise.babbling) and margin > TOWER_DB and self._burst.frames >= TOWER_FRAMES

    def _goes_on(self) -> bool:
        return (
            self._audible_frames > 1
            and self._now - self._burst.end <= LONGEST_TRAIL
            and self._probability > GO_ON
        )


def _voice_band_dbs(samples: Samples) -> list[float]:
    """The level above 300 Hz, which leaves out most of traffic, wind and mains hum.

    There is one for each frame after the first, taken over that frame and the one before it.
    """
    shape, wide = (len(samples) // FRAME - 1, 2 * FRAME), samples.astype(np.float64)
    pairs = np.ndarray(shape, np.float64, wide, strides=(8 * FRAME, 8))
    # Taking six bins from the whole is quicker than an FFT.
    totals, lows = (pairs * pairs).dot(_TAPER_POWER).tolist(), pairs.dot(_TAPERED_LOW_WAVES).tolist()
    return [
        10 * math.log10(total - math.hypot(*low) ** 2 + 1e-10)
        for total, low in zip(totals, lows, strict=True)
    ]
