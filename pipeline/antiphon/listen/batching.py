"""Picks out the packets that are only more of the same, which can wait to be listened to together.

Several packets cost hardly more than one. A voice begins with a louder packet and pauses with a quieter one,
and either ends the wait, so neither is noticed later.
"""

from antiphon.audio.pcm import CALL_RATE, Samples

LONGEST_IN_QUIET = CALL_RATE // 5
LONGEST_IN_SPEECH = CALL_RATE * 8 // 100

# Ratios of power.
STIR = 1.6  # over the room's
CLEAR_OF_ROOM = 30.0
DEPTH = 100.0  # below the voice's recent peak

FAINTEST, LOUDEST_AT_FIRST = 1e-8, 1e-6
ROOM_RISES, ROOM_FALLS, PEAK_KEPT = 0.03, 0.2, 0.97  # with each packet


class Sameness:
    def __init__(self) -> None:
        self._power = self._room = self._peak = 0.0

    def measure(self, samples: Samples) -> None:
        self._power = float(samples.dot(samples)) / len(samples)
        self._peak = max(self._peak * PEAK_KEPT, self._power)

    def is_more_quiet(self) -> bool:
        """To be asked while nobody is speaking, which is when it learns the room."""
        if not self._room:
            self._room = min(self._power, LOUDEST_AT_FIRST) + FAINTEST
            return False
        is_same = self._power <= STIR * self._room + FAINTEST
        rate = ROOM_FALLS if self._power < self._room / STIR else ROOM_RISES
        self._room += rate * (min(self._power, 10 * self._room + FAINTEST) - self._room)
        return is_same

    def is_more_speech(self) -> bool:
        return self._power > max(CLEAR_OF_ROOM * self._room, self._peak / DEPTH)
