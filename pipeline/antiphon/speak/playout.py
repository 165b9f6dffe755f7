"""Sends a reply's audio just ahead of the loudspeaker, so that pausing is simply not sending."""

import asyncio
from typing import Protocol

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.speak.ledger import Ledger
from antiphon.speak.synthesis import Synthesis
from antiphon.trace.timeline import Timeline

PACKET = CALL_RATE // 50
FADE = CALL_RATE // 200
LONGEST_REWIND = CALL_RATE * 6 // 10
AUDIBLE = 0.01
OPEN_AHEAD_S = 5.0
LONGEST_COURTESY_S = 0.15


class Outlet(Protocol):
    """Where a reply goes."""

    def lead_s(self) -> float:
        """How far ahead of playback audio must be sent."""

    def user_may_be_starting(self) -> bool: ...

    def send_audio(self, samples: Samples, plays_at: float) -> None: ...

    def send_text(self, text: str) -> None: ...


class Playout:
    """The gate, too: nothing leaves until `play`."""

    def __init__(self, synthesis: Synthesis, outlet: Outlet, timeline: Timeline) -> None:
        self.ledger = Ledger(synthesis.track.script)
        self.position = 0  # the next sample of the track to send
        self._synthesis = synthesis
        self._track = synthesis.track
        self._outlet = outlet
        self._timeline = timeline
        self._playing = False
        self._opened_at: float | None = None
        self._after_pause = False
        self._captioned = 0
        self._loop = asyncio.get_running_loop()

    def play(self) -> None:
        """Open the gate, or go on after a pause from the start of the word that it cut."""
        if self._opened_at is None:
            self._opened_at = self._loop.time()
            self._synthesis.ahead_s = OPEN_AHEAD_S
        if self._after_pause and not self._all_sent():
            self.position = max(self._track.script.word_start(self.position), self._rewind_limit())
        self._playing = True
        self._synthesis.progress.notify()

    def pause(self) -> None:
        if self._playing and self.ledger.runs_out_at > self._loop.time():
            tail = self._track.read(self.position, FADE)
            self._send(tail * np.linspace(1, 0, len(tail), dtype=np.float32))
        self._playing, self._after_pause = False, self.position > 0

    async def run(self) -> None:
        """Returns when the last sample has been played, not merely sent."""
        while True:
            await self._synthesis.progress.until(self._can_go_on)
            if self._all_sent():
                break
            if not self.position:
                await self._give_way()
            ahead_s = self.ledger.runs_out_at - self._loop.time()
            if (early_s := ahead_s - self._outlet.lead_s()) > 1e-4:
                await asyncio.sleep(early_s)
            elif self._playing:
                self._send_packet(ahead_s)
        await asyncio.sleep(max(0, self.ledger.runs_out_at - self._loop.time()))

    def _all_sent(self) -> bool:
        return self._synthesis.finished and self.position == self._track.length

    def _can_go_on(self) -> bool:
        return self._playing and (self.position < self._track.length or self._synthesis.finished)

    def _rewind_limit(self) -> int:
        return self.ledger.position(float("inf")) - LONGEST_REWIND

    async def _give_way(self) -> None:
        """A sound that has only just begun may be the user going on, and a moment will tell."""
        deadline = self._loop.time() + LONGEST_COURTESY_S
        while self._outlet.user_may_be_starting() and self._loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def _send_packet(self, ahead_s: float) -> None:
        samples = self._track.read(self.position, PACKET)
        if self._after_pause:
            samples[:FADE] *= np.linspace(0, 1, FADE, dtype=np.float32)[: len(samples)]
        elif self.position and ahead_s < 0:
            self._timeline.count("underruns")
            self._timeline.count("underrun_ms", -ahead_s * 1000)
        self._after_pause = False
        self._send(samples)
        self._track.forget_before(self._rewind_limit())
        self._synthesis.progress.notify()

    def _send(self, samples: Samples) -> None:
        if not len(samples):
            return
        plays_at = self.ledger.record(self.position, len(samples), self._loop.time())
        self.position += len(samples)
        self._outlet.send_audio(samples, plays_at)
        for passage in self._track.script.passages[self._captioned :]:
            if passage.start < self.position:
                self._outlet.send_text(passage.chunk.written)
                self._captioned += 1
        if self._timeline.first_audio is None and len(loud := np.flatnonzero(np.abs(samples) > AUDIBLE)):
            self._mark_first_audio(plays_at + int(loud[0]) / CALL_RATE)

    def _mark_first_audio(self, moment: float) -> None:
        assert self._opened_at is not None and self._synthesis.first_packet_at is not None
        self._timeline.add("playout", max(self._opened_at, self._synthesis.first_packet_at), moment)
        self._timeline.first_audio = moment
