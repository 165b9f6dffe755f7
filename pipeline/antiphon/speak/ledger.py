"""The playout ledger: which of a reply's samples were sent, and when each reaches the loudspeaker."""

from dataclasses import dataclass

from antiphon.audio.pcm import CALL_RATE
from antiphon.speak.track import Script


@dataclass
class Run:
    """Samples that follow each other in the track and play without a break."""

    plays_at: float
    position: int  # in the track
    offset: int  # in the stream of samples sent, which repeats a word after each pause
    length: int = 0

    @property
    def ends_at(self) -> float:
        return self.plays_at + self.length / CALL_RATE


class Ledger:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.sent = 0  # samples in the stream
        self._runs: list[Run] = []
        self._stopped_at: int | None = None  # the stream offset beyond which nothing was heard

    def record(self, position: int, count: int, now: float) -> float:
        """Note that samples from `position` in the track were sent; return when they start to play."""
        plays_at = max(now, self.runs_out_at)
        last = self._runs[-1] if self._runs else None
        if last is None or plays_at > last.ends_at or position != last.position + last.length:
            self._runs.append(last := Run(plays_at, position, self.sent))
        last.length += count
        self.sent += count
        return plays_at

    @property
    def runs_out_at(self) -> float:
        return self._runs[-1].ends_at if self._runs else float("-inf")

    def played(self, now: float) -> int:
        """How far into the stream the loudspeaker has got."""
        run = next((run for run in reversed(self._runs) if run.plays_at <= now), None)
        offset = run.offset + min(run.length, round((now - run.plays_at) * CALL_RATE)) if run else 0
        return offset if self._stopped_at is None else min(offset, self._stopped_at)

    def stop(self, offset: int) -> None:
        """Nothing beyond `offset` was heard. A later call can only shorten this."""
        self._stopped_at = offset if self._stopped_at is None else min(offset, self._stopped_at)

    def position(self, now: float) -> int:
        """The furthest point of the track that has been heard."""
        played = self.played(now)
        reached = (
            run.position + min(run.length, played - run.offset) for run in self._runs if run.offset < played
        )
        return max(reached, default=0)

    def heard(self, now: float) -> str:
        return self.script.text_before(self.position(now))
