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
    "voice": 0.09,
    "question": -0.15,
    "finished words": -0.06,
    "unfinished words": 0.18,
    "trailing word": 0.8,
    "introduction": 1.2,
    "greeting": 0.35,
    "acknowledgement": 0.4,
    "fragment": 0.2,
}
# A fluent speaker who says "um" is no longer being fluent, so these do not shrink with the caller's pauses.
UNSCALED = frozenset({"trailing word", "introduction"})
NEUTRAL_WAIT_S = 0.75  # with no evidence either way
FLUENT_FLOOR_S = 0.45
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
        return self.has_model and self._known(profile).floor_s() > FLUENT_FLOOR_S

    def shortest_wait_s(self, profile: PauseProfile | None = None) -> float:
        """The wait for a turn that sounds finished. With no `profile`, it is a stranger's."""
        return self._bounded(self._known(profile).floor_s())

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
        seconds, floor_s = NEUTRAL_WAIT_S + sum(shifts.values()), profile.floor_s(so_far_s)
        if floor_s > max(seconds, STRANGER_FLOOR_S):
            shifts["earlier pauses"] = floor_s - seconds
        why = ", ".join(f"{cue} {self._patience * shift:+.2f} s" for cue, shift in shifts.items())
        return Wait(self._bounded(max(seconds, floor_s)), why or "silence")

    def _known(self, profile: PauseProfile | None) -> PauseProfile:
        return profile if profile and self.learns else PauseProfile()

    def _bounded(self, seconds: float) -> float:
        return min(max(self._patience * seconds, self.min_wait_s), self.max_wait_s)

    @property
    def _patience(self) -> float:
        return math.pow(PATIENCE_RANGE, 0.5 - self.eagerness)


def answering_after(settings: TurnSettings, silence_ms: int) -> TurnSettings:
    """`settings`, changed so that a turn that sounds finished ends after `silence_ms`, whoever speaks."""
    needed = 0.5 - math.log(max(silence_ms, 1) / 1000 / STRANGER_FLOOR_S, PATIENCE_RANGE)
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
