"""Decides how long a pause must last before the turn is taken to be over.

The wait starts from how this caller has paused so far, and each cue at the pause adds or takes off some time.
benchmarks/endpointing.py fits the weights.
"""

import math
from dataclasses import dataclass
from typing import Self

from antiphon.dialog.cues import Evidence, read_cues
from antiphon.dialog.pauses import LOWEST_FLOOR_S, STRANGER_FLOOR_S, PauseProfile
from antiphon.dialog.words import Words
from antiphon.settings import TurnSettings

# Seconds for each unit of a cue, for a stranger at the default eagerness.
WEIGHTS = {
    "voice": 0.08,
    "question": -0.14,
    "finished words": -0.03,
    "unfinished words": 0.23,
    "trailing word": 0.8,
    "introduction": 1.24,
    "greeting": 0.4,
    "acknowledgement": 0.36,
    "fragment": 0.25,
}
# A fluent speaker who says "um" is no longer being fluent, so these do not shrink with the caller's pauses.
UNSCALED = frozenset({"trailing word", "introduction"})
NEUTRAL_WAIT_S = 0.75  # with no evidence either way
FIXED_FLOOR_S = 0.65  # with learning off
FLUENT_FLOOR_S = 0.48
MASKED_S = 0.12  # how much longer a pause seems when noise hides the soft sounds at its edges
PATIENCE_RANGE = 4  # from the most eager to the least


@dataclass(frozen=True)
class Wait:
    seconds: float
    why: str


@dataclass(frozen=True)
class Endpointing:
    """The settings that the endpointer works by."""

    eagerness: float
    min_wait_s: float
    max_wait_s: float
    has_model: bool = False  # an end-of-turn model scores each pause
    learns: bool = True

    @classmethod
    def of(cls, settings: TurnSettings, has_model: bool = False) -> Self:
        waits = settings.min_wait_ms / 1000, settings.max_wait_ms / 1000
        return cls(settings.eagerness, *waits, has_model, settings.learn)

    def consults_model(self, profile: PauseProfile) -> bool:
        """Not for a fluent caller, whose pauses say more than it does, and whose reply it would delay."""
        return self.has_model and self._floor_s(profile) > FLUENT_FLOOR_S

    def shortest_wait_s(self, profile: PauseProfile | None = None) -> float:
        """The wait for a turn that sounds finished. With no `profile`, it is as if learning were off."""
        return self._bounded(self._floor_s(profile) if profile else FIXED_FLOOR_S)

    def wait(
        self, evidence: Evidence, words: Words, profile: PauseProfile | None = None, so_far_s: float = 0
    ) -> Wait:
        """`so_far_s` is the longest pause earlier in this turn."""
        cues, profile = read_cues(evidence, words), self._known(profile)
        if not cues and not evidence.text:
            profile = PauseProfile()  # a breath or a false start says nothing of how the caller speaks
        if "yes or no" in cues:
            return Wait(self._bounded(_answer_wait_s(profile)), "yes or no")
        shifts = {
            cue: profile.dictation_s
            if cue == "dictation"
            else WEIGHTS[cue] * size * (1 if cue in UNSCALED else profile.scale)
            for cue, size in cues.items()
        }
        if profile.speech_s:
            shifts["caller"] = NEUTRAL_WAIT_S * (profile.scale - 1)
        seconds, floor_s = NEUTRAL_WAIT_S + sum(shifts.values()), self._floor_s(profile, so_far_s)
        if floor_s > max(seconds, STRANGER_FLOOR_S):
            shifts["earlier pauses"] = floor_s - seconds
        elif evidence.in_noise and self.learns and (floor_s := floor_s + MASKED_S) > seconds:
            shifts["noise"] = MASKED_S
        why = ", ".join(f"{cue} {self._patience * shift:+.2f} s" for cue, shift in shifts.items())
        return Wait(self._bounded(max(seconds, floor_s)), why or "silence")

    def _floor_s(self, profile: PauseProfile, so_far_s: float = 0) -> float:
        return profile.floor_s(so_far_s) if self.learns else FIXED_FLOOR_S

    def _known(self, profile: PauseProfile | None) -> PauseProfile:
        return profile if profile and self.learns else PauseProfile()

    def _bounded(self, seconds: float) -> float:
        return min(max(self._patience * seconds, self.min_wait_s), self.max_wait_s)

    @property
    def _patience(self) -> float:
        return math.pow(PATIENCE_RANGE, 0.5 - self.eagerness)


def answering_after(settings: TurnSettings, silence_ms: int) -> TurnSettings:
    """`settings`, changed so that a turn that sounds finished ends after `silence_ms`, whoever speaks."""
    needed = 0.5 - math.log(max(silence_ms, 1) / 1000 / FIXED_FLOOR_S, PATIENCE_RANGE)
    changes = {
        "eagerness": min(max(needed, settings.eagerness), 1),
        "min_wait_ms": silence_ms,
        "max_wait_ms": max(silence_ms, settings.max_wait_ms),
        "learn": False,
    }
    return settings.model_copy(update=changes)


def _answer_wait_s(profile: PauseProfile) -> float:
    """After a bare yes or no. Only a caller who is known to hesitate gets longer, to add "but"."""
    return max(LOWEST_FLOOR_S, profile.seen_s / 2)
