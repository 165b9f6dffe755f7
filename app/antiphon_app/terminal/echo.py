"""Keeps the loudspeaker out of the microphone: by cancelling it, or failing that by taking turns."""

from statistics import median

import numpy as np

from antiphon.audio.echo import EchoGuard
from antiphon.audio.echo.playback import EchoReference
from antiphon.audio.echo.separator import FRAME
from antiphon.audio.pcm import LISTEN_RATE, Samples, level_db, silence
from antiphon.audio.resample import Resampler
from antiphon_app.terminal.leak import LONGEST_ECHO, LeakDetector

MS = LISTEN_RATE // 1000
LEAD = 55 * MS  # the guard looks 40 ms into the playback's future, and no echo comes back sooner than that
SLIP = 20 * MS  # how far drift or a dropout may move the lead before it is put back
LEADS_COMPARED = 100
USER_HOLD = (
    300 * MS
)  # the soft parts of a word do not stand clear of the echo, so its loud parts vouch for them
RESIDUE_GAIN = 0.02
REVERBERATION = 400 * MS


class EchoControl:
    """Takes both devices' audio at their own rates, and gives the user's voice at 16 kHz."""

    def __init__(self, microphone_rate: int, loudspeaker_rate: int, half_duplex: bool = False) -> None:
        self.half_duplex = half_duplex
        self._microphone = Resampler(microphone_rate, LISTEN_RATE)
        self._loudspeaker = Resampler(loudspeaker_rate, LISTEN_RATE)
        self._guard = EchoGuard()
        self._leak = LeakDetector()
        self._playback = EchoReference()
        self._unframed = silence(0)
        self._leads: list[int] = []
        self._gain = 1.0
        self._echo_delay = 0  # known only once it has leaked
        # Positions, in samples of the microphone.
        self._now = 0
        self._played_to: int | None = None
        self._sound_ended = -LONGEST_ECHO
        self._user_until = 0

    @property
    def is_cancelling(self) -> bool:
        return self._guard.armed and not self.half_duplex

    def process(self, heard: Samples, played: Samples) -> Samples:
        """Take all that each device has handled since the last time, silence included."""
        audio = np.concatenate([self._unframed, self._microphone.push(heard)])
        whole = len(audio) // FRAME * FRAME
        self._unframed = audio[whole:]
        self._place(self._loudspeaker.push(played), self._now + len(audio))
        return np.concatenate([silence(0), *map(self._clean, audio[:whole].reshape(-1, FRAME))])

    def _place(self, played: Samples, heard_to: int) -> None:
        """The devices have separate clocks. Counting samples keeps the echo path still while they agree."""
        at = heard_to + LEAD - len(played) if self._played_to is None else self._played_to
        if played.any():
            self._playback.add(played, at)
            self._sound_ended = at + len(played)
            if not self.half_duplex:
                self._guard.played(played, at)
        self._played_to = at + len(played)
        self._leads.append(self._played_to - heard_to)
        if len(self._leads) == LEADS_COMPARED:
            if abs(slip := round(median(self._leads)) - LEAD) > SLIP:
                self._played_to -= slip
            self._leads.clear()

    def _clean(self, frame: Samples) -> Samples:
        self._playback.forget_before(self._now)
        played = self._playback.read(self._now, FRAME)
        self._now += FRAME
        if self.half_duplex:
            is_quiet = self._now > self._sound_ended + self._echo_delay + REVERBERATION
            sent = frame if is_quiet else silence(FRAME)
        else:
            sent = self._without_residue(*self._guard.process(frame))
        may_leak = self._now < self._sound_ended + LONGEST_ECHO
        if may_leak and (delay_s := self._leak.push(sent, played)) is not None:
            self.half_duplex, self._echo_delay = True, round(delay_s * LISTEN_RATE)
        return sent

    def _without_residue(self, frame: Samples, echo_db: float) -> Samples:
        """Until an echo has been measured, as with headphones, the frame is left as it is."""
        if not self._guard.armed:
            self._gain = 1.0
            return frame
        if level_db(frame) > echo_db:
            self._user_until = self._now + USER_HOLD
        before, self._gain = self._gain, 1.0 if self._now < self._user_until else RESIDUE_GAIN
        return frame * np.linspace(before, self._gain, FRAME, dtype=np.float32)
