"""A loudspeaker with no buffer of its own: audio plays as it arrives, or after what is already queued."""

import base64
from dataclasses import dataclass, field

import numpy as np

from antiphon.audio.pcm import CALL_RATE, from_pcm16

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
    def __init__(self, rate: int = CALL_RATE) -> None:
        self.replies: list[PlayedReply] = []
        self.ends_at = 0.0
        self._rate = rate

    def play(self, reply_id: str, audio: bytes | str, now: float) -> None:
        """`audio` is 16-bit PCM, or its base64, which is decoded only until the reply is audible."""
        starts_at = max(now, self.ends_at)
        if not self.replies or self.replies[-1].id != reply_id:
            self.replies.append(PlayedReply(reply_id, starts_at))
        reply = self.replies[-1]
        size = len(audio) if isinstance(audio, bytes) else len(audio.rstrip("=")) * 3 // 4
        if reply.heard_at is None:
            pcm = audio if isinstance(audio, bytes) else base64.b64decode(audio)
            if len(loud := np.flatnonzero(np.abs(from_pcm16(pcm[: size // 2 * 2])) > AUDIBLE)):
                reply.heard_at = starts_at + int(loud[0]) / self._rate
        elif starts_at - reply.ends_at > SHORTEST_GAP_S:
            reply.gaps.append(starts_at - reply.ends_at)
        seconds = size / 2 / self._rate
        reply.played_s += seconds
        reply.ends_at = self.ends_at = starts_at + seconds

    def flush(self, now: float) -> list[PlayedReply]:
        """Throw away what is queued. Returns the replies that this cut short."""
        cut = [reply for reply in self.replies if reply.ends_at > now]
        for reply in cut:
            reply.played_s = max(0, reply.played_s - (reply.ends_at - now))
            reply.ends_at, reply.was_stopped = now, True
            if reply.heard_at is not None and reply.heard_at > now:
                reply.heard_at = None
        self.ends_at = min(self.ends_at, now)
        return cut
