"""A simulated loudspeaker with no buffer of its own: audio plays as it arrives, or after what is queued."""

from dataclasses import dataclass, field

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples, silence

AUDIBLE = 0.01  # of full scale
SHORTEST_GAP_S = 0.001


@dataclass
class PlayedReply:
    """What became of one reply's audio. Times are the event loop's."""

    id: str
    ends_at: float  # when the audio received so far runs out
    heard_at: float | None = None  # its first audible sample
    played_s: float = 0.0  # by `ends_at`
    gaps: list[float] = field(default_factory=list)  # seconds, each time that it ran dry once audible
    was_stopped: bool = False


class Loudspeaker:
    def __init__(self, rate: int = CALL_RATE, keeps_audio: bool = False) -> None:
        self.replies: list[PlayedReply] = []
        self.ends_at = 0.0
        self._rate = rate
        self._keeps_audio = keeps_audio
        self._kept: list[
            tuple[int, Samples]
        ] = []  # each piece with the sample of the clock that it starts at
        self._is_pause_expected = False

    def play(self, reply_id: str, audio: Samples, now: float) -> None:
        starts_at = max(now, self.ends_at)
        if not self.replies or self.replies[-1].id != reply_id:
            self.replies.append(PlayedReply(reply_id, starts_at))
        reply = self.replies[-1]
        if reply.heard_at is None:
            if len(loud := np.flatnonzero(np.abs(audio) > AUDIBLE)):
                reply.heard_at = starts_at + int(loud[0]) / self._rate
        elif starts_at - reply.ends_at > SHORTEST_GAP_S and not self._is_pause_expected:
            reply.gaps.append(starts_at - reply.ends_at)
        if self._keeps_audio:
            self._kept.append((round(starts_at * self._rate), audio))
        self._is_pause_expected = False
        reply.played_s += len(audio) / self._rate
        reply.ends_at = self.ends_at = starts_at + len(audio) / self._rate

    def expect_pause(self) -> None:
        """The silence before the next audio is meant, so it is not counted as a gap."""
        self._is_pause_expected = True

    def flush(self, now: float) -> list[PlayedReply]:
        """Throws away what is queued. Returns the replies that this cut short."""
        cut = [reply for reply in self.replies if reply.ends_at > now]
        for reply in cut:
            reply.played_s = max(0, reply.played_s - (reply.ends_at - now))
            reply.ends_at, reply.was_stopped = now, True
            if reply.heard_at is not None and reply.heard_at > now:
                reply.heard_at = None
        self.ends_at = min(self.ends_at, now)
        end = round(now * self._rate)
        self._kept = [(at, audio[: end - at]) for at, audio in self._kept if at < end]
        return cut

    def sound(self, start: float, length: int) -> Samples:
        """The `length` samples that it plays from the time `start`, if it keeps its audio."""
        first, sound = round(start * self._rate), silence(length)
        for at, audio in reversed(self._kept):
            if at + len(audio) <= first:
                break
            part = audio[max(first - at, 0) : max(first + length - at, 0)]
            sound[max(at - first, 0) :][: len(part)] = part
        return sound
