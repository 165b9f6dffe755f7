"""Tracks how loud the user is and how loud everything else is.

Levels are taken in blocks of about a syllable, so that a block's peak is the level of whoever
speaks in it. Two things can stand behind the user: *noise*, which is whatever was not taken for
their voice, and a *background talker*, a much quieter voice that goes on while they are silent.
"""

from collections import deque
from statistics import median
from typing import NamedTuple

SILENT_DB = -75.0  # nothing this faint is worth telling apart
BLOCK = 20  # frames: 200 ms
SECOND = 5  # blocks
HISTORY = 10 * SECOND

SPEECH = 0.5
CERTAIN = 0.95

NOISE_CREST_DB = 15.0  # a noise's peaks lie no further than this above its troughs
HISS_CREST_DB = 4.0  # and a steady hiss's about this far
HEADROOM_DB = 14.0  # a background that is only inferred stays this far below the user

TALKER_GAP_DB = 9.0  # a voice this far below the user's may be somebody else's
TALKER_BLOCKS = 4  # the least evidence for or against a background talker
LATE_TALKER_BLOCKS = 9  # the evidence for one when the user spoke before the room could be heard
TALKER_DISCOUNT_DB = 2.0  # from its loud syllables to its usual ones
FORGET_BLOCKS = 8  # after this long without any voice, whoever speaks next is the user
FORGET_TALKER_BLOCKS = 20  # a television is allowed longer pauses


class FrameLevel(NamedTuple):
    """What is known about one frame."""

    level_db: float
    probability: float  # of speech, anybody's
    user: bool
    echo: bool


class NoiseFloor:
    def __init__(self) -> None:
        self.noise_db = SILENT_DB
        self.user_db = SILENT_DB  # the user's loud syllables, lately
        self.last_user_db = SILENT_DB  # the same, but kept through a silence
        self.background_db = SILENT_DB  # the usual peaks of everything that is not the user
        self.trough_db = 0.0  # the quietest moment of the last second
        self._talker_db = SILENT_DB
        self._block: list[FrameLevel] = []
        self._troughs: deque[float] = deque(maxlen=SECOND)
        self._noise_peaks: deque[float] = deque(maxlen=2 * SECOND)
        self._user_peaks: deque[float] = deque(maxlen=5 * SECOND)
        self._voice_peaks: deque[float] = deque(maxlen=HISTORY)  # SILENT_DB where nobody spoke
        self._voiceless_blocks = 0
        self._babble: deque[bool] = deque(maxlen=5 * SECOND)  # which blocks of noise sounded like speech

    @property
    def babbling(self) -> bool | None:
        """Whether there is speech in the room that is not the user's; None until enough is heard."""
        if self._talker_db > SILENT_DB:
            return True
        return sum(self._babble) > len(self._babble) / 4 if len(self._babble) >= 2 * SECOND else None

    def hear(self, frame: FrameLevel) -> None:
        self.trough_db = min(self.trough_db, frame.level_db)
        self._block.append(frame)
        if len(self._block) < BLOCK:
            return
        block, self._block = self._block, []
        self._troughs.append(min(frame.level_db for frame in block))
        self.trough_db = min(self._troughs)
        if not any(frame.echo for frame in block):
            self._learn(block)
        self._estimate()

    def _learn(self, block: list[FrameLevel]) -> None:
        spoken = [frame.level_db for frame in block if frame.user or frame.probability > SPEECH]
        voice = max([SILENT_DB, *spoken])
        self._voice_peaks.append(voice)
        if any(frame.user for frame in block) and not self._opened_on_babble(block):
            self._user_peaks.append(voice)
        else:
            self._noise_peaks.append(max(frame.level_db for frame in block))
            self._babble.append(voice > SILENT_DB)
        self._voiceless_blocks = 0 if voice > SILENT_DB else self._voiceless_blocks + 1
        if self._voiceless_blocks >= (FORGET_TALKER_BLOCKS if self._talker_db > SILENT_DB else FORGET_BLOCKS):
            self._user_peaks.clear()
            self._voice_peaks = deque([SILENT_DB] * len(self._voice_peaks), self._voice_peaks.maxlen)
            self._talker_db = SILENT_DB

    def _opened_on_babble(self, block: list[FrameLevel]) -> bool:
        """A crowd passes for the user until there is a noise to compare with, but it never dips."""
        return (
            not self._noise_peaks
            and len(self._troughs) == SECOND
            and self.user_db < self.trough_db + NOISE_CREST_DB
            and median(frame.probability for frame in block) < CERTAIN
        )

    def _estimate(self) -> None:
        if self._noise_peaks:
            # The trough brings the estimate down at once when a noise stops.
            self.noise_db = max(SILENT_DB, min(median(self._noise_peaks), self.trough_db + NOISE_CREST_DB))
        loudest = sorted(self._user_peaks)[-2:]  # one loud block could be a knock on the microphone
        self.user_db = loudest[0 if len(self._user_peaks) > 2 else -1] if loudest else SILENT_DB
        if loudest:
            self.last_user_db = self.user_db
        self._find_talker()
        # Hiss that began with the speech has had no block to itself, but it shows between words.
        latest_voice = max([SILENT_DB, *self._voice_peaks][-SECOND:])
        hiss = min(self.trough_db + HISS_CREST_DB, latest_voice - HEADROOM_DB)
        talker = min(self._talker_db - TALKER_DISCOUNT_DB, self.user_db - HEADROOM_DB)
        self.background_db = max(self.noise_db, hiss, talker)

    def _find_talker(self) -> None:
        """Judges the past afresh: once a louder voice has spoken, the earlier one was in the background."""
        peaks = list(self._voice_peaks)
        soft = self.user_db - TALKER_GAP_DB
        apart = [i for i in range(len(peaks)) if max(peaks[max(0, i - 1) : i + 2]) < soft]
        if len(apart) < TALKER_BLOCKS or (self._talker_db == SILENT_DB and not _came_first(peaks, soft)):
            return
        others = [peaks[i] for i in apart]
        voices = sorted(peak for peak in others if peak > SILENT_DB)
        persistent = len(voices) >= TALKER_BLOCKS and _mostly_voices(others)
        self._talker_db = voices[len(voices) * 3 // 4] if persistent else SILENT_DB


def _came_first(peaks: list[float], soft_db: float) -> bool:
    """Whether a soft voice was there before the loud one. If not, it is the user speaking softly."""
    loud = [i for i, peak in enumerate(peaks) if peak >= soft_db] or [0]
    before = peaks[: loud[0]]
    if len(peaks) == HISTORY:
        return len(before) >= HISTORY / 2 and _mostly_voices(before)
    if len(before) >= 2:
        return _mostly_voices(before)
    return len(peaks) - loud[-1] > LATE_TALKER_BLOCKS


def _mostly_voices(peaks: list[float]) -> bool:
    return sum(peak > SILENT_DB for peak in peaks) >= len(peaks) / 2
