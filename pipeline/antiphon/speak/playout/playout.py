"""Sends a reply's audio just ahead of the loudspeaker, so that pausing is simply not sending."""

import asyncio
from typing import Protocol

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.audio.shaping import AUDIBLE
from antiphon.speak.playout.ledger import Ledger
from antiphon.speak.synthesis.joins import FADE
from antiphon.speak.synthesis.pace import LONGEST_CUSHION_S
from antiphon.speak.synthesis.synthesis import Synthesis
from antiphon.trace.timeline import Timeline

PACKET = CALL_RATE // 50
LONGEST_REWIND = CALL_RATE * 6 // 10
KEPT_BEHIND = 3 * CALL_RATE  # covers the longest lead, and a rewind from there
OPEN_AHEAD_S = 5.0
LONGEST_COURTESY_S = 0.15


class Outlet(Protocol):
    """Where a reply goes."""

    def lead_s(self) -> float:
        """How far ahead of playback audio must be sent."""

    def packets_at_once(self) -> int: ...

    def user_may_be_starting(self) -> bool: ...

    def send_audio(self, samples: Samples, after_gap: bool) -> None: ...

    def send_text(self, text: str) -> None: ...


class Playout:
    """The gate, too: nothing leaves until `play`."""

    def __init__(self, synthesis: Synthesis, outlet: Outlet, timeline: Timeline) -> None:
        self.ledger = Ledger(synthesis.track.alignment)
        self.position = 0  # the next sample of the track to send
        self._opened_at: float | None = None
        self.first_audible: int | None = None  # an offset into the stream
        self._synthesis = synthesis
        self._track = synthesis.track
        self._outlet = outlet
        self._timeline = timeline
        self._playing = False
        self._after_pause = False
        self._captioned = 0
        self._underrun_s = 0.0
        self._loop = asyncio.get_running_loop()

    @property
    def could_start_at(self) -> float:
        """When the gate was open and there was audio behind it."""
        assert self._opened_at is not None and self._synthesis.first_packet_at is not None
        return max(self._opened_at, self._synthesis.first_packet_at)

    def play(self) -> None:
        """Open the gate, or go on after a pause from the start of the word that it cut."""
        if self._opened_at is None:
            self._opened_at = self._loop.time()
            self._synthesis.ahead_s = OPEN_AHEAD_S
        self.ledger.release(self._loop.time())
        reached = self.ledger.position(max(self.ledger.runs_out_at, 0))
        self.position = max(
            self._track.alignment.word_start(reached), reached - LONGEST_REWIND, self._track.start
        )
        self._playing = True
        self._synthesis.progress.notify()

    def pause(self, client_stops: bool) -> None:
        """A client that does not stop by itself plays out what it has, so that gets a soft ending."""
        now = self._loop.time()
        if client_stops:
            self.ledger.hold(self.ledger.played(now))
        elif self.ledger.runs_out_at > now:
            tail = self._track.read(self.position, FADE)
            self._send(tail * np.linspace(1, 0, len(tail), dtype=np.float32))
        self._playing, self._after_pause = False, self.position > 0

    async def run(self) -> None:
        """Returns when the last sample has been played, not merely sent."""
        while True:
            await self._synthesis.progress.until(self._can_go_on)
            if not self.position:
                await self._give_way()
            all_sent = self.position == self._track.length
            ahead_s = self.ledger.runs_out_at - self._loop.time()
            if (early_s := ahead_s - (0 if all_sent else self._outlet.lead_s())) > 1e-4:
                await asyncio.sleep(min(early_s, self._outlet.packets_at_once() * PACKET / CALL_RATE))
            elif self._playing and all_sent:
                self.ledger.hold(self.ledger.sent)  # a timer that is a sample early must not cost a word
                return
            elif self._playing:
                self._send_packet(ahead_s)

    def _can_go_on(self) -> bool:
        if not self._playing or self._synthesis.finished:
            return self._playing
        dry_s = self._loop.time() - self.ledger.runs_out_at
        if self.position and (dry_s <= 0 or self._after_pause):
            return self.position < self._track.length
        starved_s = dry_s + self._underrun_s
        return self._synthesis.can_start_at(self.position, min(starved_s, LONGEST_CUSHION_S))

    async def _give_way(self) -> None:
        """A sound that has only just begun may be the user going on, and a moment will tell."""
        deadline = self._loop.time() + LONGEST_COURTESY_S
        while self._outlet.user_may_be_starting() and self._loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def _send_packet(self, ahead_s: float) -> None:
        # All that is due goes as one packet: of two sent together, the second may arrive too late.
        overdue = max(0, round((self._outlet.lead_s() - max(ahead_s, 0)) * CALL_RATE) // PACKET)
        samples = self._track.read(self.position, (self._outlet.packets_at_once() + overdue) * PACKET)
        if self._after_pause:
            samples[:FADE] *= np.linspace(0, 1, FADE, dtype=np.float32)[: len(samples)]
        elif self.position and ahead_s < 0:
            self._underrun_s -= ahead_s
            self._timeline.count("underruns")
            self._timeline.count("underrun_ms", -ahead_s * 1000)
        self._after_pause = False
        self._send(samples)
        self._track.forget_before(self.position - KEPT_BEHIND)
        self._synthesis.progress.notify()

    def _send(self, samples: Samples) -> None:
        if not len(samples):
            return
        if self.first_audible is None and len(loud := np.flatnonzero(np.abs(samples) > AUDIBLE)):
            self.first_audible = self.ledger.sent + int(loud[0])
        now = self._loop.time()
        plays_at = self.ledger.record(self.position, len(samples), now)
        self.position += len(samples)
        self._outlet.send_audio(samples, after_gap=plays_at == now)
        for passage in self._track.alignment.passages[self._captioned :]:
            if passage.start < self.position:
                self._outlet.send_text(passage.chunk.written)
                self._captioned += 1
