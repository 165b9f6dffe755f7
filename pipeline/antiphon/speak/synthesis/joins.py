"""Makes chunks that were synthesised apart sound like one stream, whichever engine made them."""

import numpy as np

from antiphon.audio import shaping
from antiphon.audio.pcm import CALL_RATE, Samples, silence

FADE = CALL_RATE // 200
LONGEST_TRIM = 2 * CALL_RATE  # a voice that stays quiet for longer is just quiet


class Joiner:
    """Takes each chunk in turn. It starts on its first sound, and both of its ends are faded to zero."""

    def __init__(self) -> None:
        self.trimmed = 0  # samples, from the start of the present chunk
        self._has_begun = False
        self._held = silence(0)  # before the first sound, everything; after it, enough to fade
        self._quiet = 0  # samples since the last audible one
        self._pause = 0  # how much leading silence may stay

    def push(self, samples: Samples) -> Samples:
        self._held = np.concatenate([self._held, samples], dtype=np.float32)
        if not (self._has_begun or self._begin()):
            return silence(0)
        ready, self._held = self._held[:-FADE], self._held[-FADE:]
        audible = np.flatnonzero(np.abs(ready) > shaping.AUDIBLE)
        self._quiet = len(ready) - 1 - int(audible[-1]) if len(audible) else self._quiet + len(ready)
        return ready

    def finish(self, text: str) -> Samples:
        """The last of the chunk that says `text`. The next one's silence stays only to make up its pause."""
        rest, self._held = self._held, silence(0)
        rest[-FADE:] *= np.linspace(1, 0, min(len(rest), FADE), dtype=np.float32)
        self._pause = max(0, round(shaping.pause_after(text) * CALL_RATE) - self._quiet)
        self._has_begun, self.trimmed = False, 0
        return rest

    def _begin(self) -> bool:
        if len(voiced := shaping.from_onset(self._held, CALL_RATE)):
            leading = len(self._held) - len(voiced)
            self.trimmed = max(0, leading - self._pause)
            self._held = np.concatenate([silence(leading - self.trimmed), voiced])
        self._has_begun = len(voiced) > 0 or len(self._held) > LONGEST_TRIM
        return self._has_begun
