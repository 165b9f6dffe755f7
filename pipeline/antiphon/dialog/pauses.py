"""Learns how one caller pauses, from the turns that they have taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from antiphon.settings.turn import PauseSettings

TURNS_REMEMBERED = 8
RECENCY = 0.8  # how much a turn counts beside the one after it
USUAL_PAUSE_S = 0.5  # the longest in a stranger's turn
STRANGER_WEIGHT = 0.7  # in turns
SCALING = 0.65  # below 1, since a few turns are a poor sample

STRANGER_FLOOR_S = 0.72  # about one speaker in twenty goes on within this, however finished they sounded
LOWEST_FLOOR_S = 0.3
HIGHEST_FLOOR_S = 1.4
FLOOR_FADING = 0.97  # for each turn since a long pause
MARGIN_S = 0.08

DICTATION_FADING = 0.7  # for each brisk dictation
DICTATION_RANGE_S = (0.2, 2.0)
TELLING_WORDS = 3  # a turn with fewer had no room for a pause


@dataclass(frozen=True)
class Pause:
    """A silence inside a turn."""

    seconds: float
    words: int | None = None  # how many came before it; none if it was over before they were transcribed
    in_dictation: bool = False


def between_words(pauses: Sequence[Pause], words: int) -> list[Pause]:
    """Leaves out the silences after a noise and before one, in a turn of that many `words`."""
    return [pause for pause in pauses if pause.words is None or 0 < pause.words < words]


def longest_s(pauses: Sequence[Pause], in_dictation: bool = False) -> float:
    return max((pause.seconds for pause in pauses if pause.in_dictation == in_dictation), default=0)


@dataclass(frozen=True)
class PauseProfile:
    """Dictation is learned apart from speech, since fluent speakers stop to read a number too."""

    speech_s: tuple[float, ...] = ()  # the longest pause in each recent turn, the newest last
    dictation_s: float = PauseSettings().dictation_ms / 1000

    @classmethod
    def of(cls, stored: PauseSettings) -> Self:
        recent = stored.speech_ms[-TURNS_REMEMBERED:]
        return cls(tuple(ms / 1000 for ms in recent), stored.dictation_ms / 1000)

    def stored(self) -> PauseSettings:
        speech_ms = tuple(round(seconds * 1000) for seconds in self.speech_s)
        return PauseSettings(speech_ms=speech_ms, dictation_ms=round(self.dictation_s * 1000))

    @property
    def scale(self) -> float:
        """How long this caller's pauses are beside a stranger's."""
        total, weight = STRANGER_WEIGHT * USUAL_PAUSE_S, STRANGER_WEIGHT
        for age, seconds in enumerate(reversed(self.speech_s)):
            total += RECENCY**age * min(max(seconds, 0.06), 1.2)
            weight += RECENCY**age
        return float((total / weight / USUAL_PAUSE_S) ** SCALING)

    @property
    def seen_s(self) -> float:
        """A wait that would have outlasted the caller's recent pauses."""
        recent = enumerate(reversed(self.speech_s))
        return max((min(s + MARGIN_S, HIGHEST_FLOOR_S) * FLOOR_FADING**age for age, s in recent), default=0)

    def floor_s(self, so_far_s: float = 0) -> float:
        """The shortest safe wait, in a turn whose longest pause has been `so_far_s`."""
        caution_s = STRANGER_FLOOR_S * RECENCY ** len(self.speech_s)
        return max(caution_s, self.seen_s, min(so_far_s + MARGIN_S, STRANGER_FLOOR_S), LOWEST_FLOOR_S)

    def after_turn(self, pauses: Sequence[Pause], words: int, ends_in_dictation: bool) -> "PauseProfile":
        pauses = between_words(pauses, words)
        speech_s, dictation_s = self.speech_s, self.dictation_s
        if ends_in_dictation or any(pause.in_dictation for pause in pauses):
            least, most = DICTATION_RANGE_S
            dictation_s = min(max(dictation_s * DICTATION_FADING, longest_s(pauses, True), least), most)
        if words >= TELLING_WORDS or longest_s(pauses):
            speech_s = (*speech_s, round(min(longest_s(pauses), 2 * HIGHEST_FLOOR_S), 3))[-TURNS_REMEMBERED:]
        return PauseProfile(speech_s, round(dictation_s, 3))
