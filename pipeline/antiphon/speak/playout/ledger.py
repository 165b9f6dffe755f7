"""The playout ledger: which of a reply's samples were sent, and when each reaches the loudspeaker."""

from dataclasses import dataclass

from antiphon.audio.pcm import CALL_RATE
from antiphon.speak.synthesis.track import Alignment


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
    def __init__(self, alignment: Alignment) -> None:
        self.alignment = alignment
        self.sent = 0  # samples in the stream
        self._runs: list[Run] = []
        self._held_at: int | None = None

    def record(self, position: int, count: int, now: float) -> float:
        """Note that samples from `position` in the track were sent; return when they start to play."""
        plays_at = max(now, self.runs_out_at)
        last = self._runs[-1] if self._runs else None
        follows = last and (position, self.sent) == (last.position + last.length, last.offset + last.length)
        if last is None or not follows or plays_at > last.ends_at:
            self._runs.append(last := Run(plays_at, position, self.sent))
        last.length += count
        self.sent += count
        return plays_at

    @property
    def runs_out_at(self) -> float:
        return self._runs[-1].ends_at if self._runs else float("-inf")

    def played(self, now: float) -> int:
        """How far into the stream the loudspeaker has got."""
        if self._held_at is not None:
            return self._held_at
        run = next((run for run in reversed(self._runs) if run.plays_at <= now), None)
        return run.offset + min(run.length, round((now - run.plays_at) * CALL_RATE)) if run else 0

    def position(self, now: float) -> int:
        """The furthest point of the track that has been heard."""
        played = self.played(now)
        begun = [run for run in self._runs if run.offset < played]
        return max((run.position + min(run.length, played - run.offset) for run in begun), default=0)

    def heard(self, now: float) -> str:
        return self.alignment.text_before(self.position(now))

    def stretches(self, now: float) -> list[tuple[float, float]]:
        """When the loudspeaker has been playing."""
        played = self.played(now)
        begun = [run for run in self._runs if run.offset < played]
        return [(r.plays_at, r.plays_at + min(r.length, played - r.offset) / CALL_RATE) for r in begun]

    def time_of(self, offset: int) -> float | None:
        run = self._run_with(offset)
        return run.plays_at + (offset - run.offset) / CALL_RATE if run else None

    def hold(self, offset: int) -> None:
        """The client has stopped at `offset`, and thrown away what it had beyond."""
        self._held_at = min(offset, self.sent)

    def release(self, now: float) -> None:
        """Playback goes on after a hold, with whatever is sent next."""
        if self._held_at is None:
            return
        held_at, self._held_at = self._held_at, None
        self._runs = [run for run in self._runs if run.offset < held_at]
        for run in self._runs:
            run.length = min(run.length, held_at - run.offset)
            run.plays_at -= max(0, run.ends_at - now)

    def correct(self, offset: int, now: float) -> None:
        """The client says that it has got to `offset`, which is better than any estimate."""
        if self._held_at is not None:
            self.hold(offset)
        elif (expected := self.time_of(offset - 1)) is not None:
            for run in self._runs:
                if run.offset + run.length >= offset:
                    run.plays_at += now - expected

    def _run_with(self, offset: int) -> Run | None:
        return next((run for run in self._runs if 0 <= offset - run.offset < run.length), None)
