"""Makes one unbroken stream of packets that may be late, lost, out of order or left out in silence.

A packet that comes in its turn is passed on at once. Only a gap is waited for.
"""

import asyncio
import math
from collections import deque
from contextlib import suppress

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples, silence
from antiphon.audio.resample import Resampler
from antiphon.transport.protocol import AudioSink, Reason
from antiphon_app.server.limits import AudioRate
from antiphon_app.transports.media.codecs import Codec

REORDER_S = 0.04
SUPPRESSED_AFTER_S = 0.1  # with no packet, the sender is taken to be leaving silence out
STALLED_IN_SPEECH_S = 0.25  # but silence does not begin in mid-word, so that gets longer
FILL_EVERY_S = 0.02
LONGEST_GAP_S = 1.0  # timestamps further apart than this belong to a new stream
CONCEALED_S = 0.06  # of a loss, over which the sound before it goes on and fades
MOST_WAITING = 3000
LOUD = 10.0  # times the room's amplitude

NO_MEDIA = Reason("media_timeout", "The call was ended because no audio had come for call.media_timeout_s.")

_HISS = np.random.default_rng(0).normal(0, 1, 2 * 48_000).astype(np.float32)


class PacketInput:
    def __init__(self, codec: Codec) -> None:
        self.began = asyncio.Event()
        self._codec = codec
        self._resampler = Resampler(codec.rate, CALL_RATE)
        self._now = asyncio.get_running_loop().time
        self._arrived = asyncio.Event()
        self._waiting: list[tuple[int | None, bytes, float]] = []  # timestamp, payload, arrival
        self._next: int | None = None  # the timestamp that is due
        self._last = silence(0)
        self._levels: deque[float] = deque(maxlen=100)
        self._heard_at = self._now()
        self._filled = 0  # samples made up since then

    def push(self, payload: bytes, timestamp: int | None = None) -> None:
        """With no `timestamp`, it follows the packet before it."""
        if len(self._waiting) < MOST_WAITING:
            self._waiting.append((timestamp, payload, self._now()))
            self._arrived.set()
            self.began.set()

    def keep_alive(self) -> None:
        """For a line that is known to be there, though it sends nothing."""
        self._heard_at, self._filled = self._now(), 0

    async def run(self, sink: AudioSink, timeout_s: float = math.inf) -> Reason:
        """Returns only if nothing has come for `timeout_s`."""
        rate = AudioRate(self._now())
        while self._now() < self._heard_at + timeout_s:
            if len(samples := self._in_turn() if self._waiting else self._filling()):
                await sink.hear(self._resampler.push(samples))
                await asyncio.sleep(rate.wait_s(self._now(), len(samples) / self._codec.rate, 0))
                continue
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    FILL_EVERY_S if self._waiting or self._filled else SUPPRESSED_AFTER_S
                ):
                    await self._arrived.wait()
        return NO_MEDIA

    def _in_turn(self) -> Samples:
        while self._waiting:
            packet = min(self._waiting[:16], key=lambda packet: self._gap_before(packet[0]))
            timestamp, payload, arrival = packet
            gap = self._gap_before(timestamp)
            if gap > self._filled and self._now() < arrival + REORDER_S:
                break
            self._waiting.remove(packet)
            if gap < 0 or not len(samples := self._codec.decode(payload)):
                continue  # its place has gone, or it is damaged
            made_up = self._made_up(gap - self._filled)
            self._next = None if timestamp is None else timestamp + len(samples)
            self._last, self._heard_at, self._filled = samples, self._now(), 0
            self._levels.append(math.sqrt(float(samples.dot(samples)) / len(samples)))
            return np.concatenate([made_up, samples]) if len(made_up) else samples
        return silence(0)

    def _gap_before(self, timestamp: int | None) -> int:
        if timestamp is None or self._next is None:
            return 0
        gap = (timestamp - self._next + 2**31) % 2**32 - 2**31
        return gap if abs(gap) < LONGEST_GAP_S * self._codec.rate + self._filled else 0

    def _filling(self) -> Samples:
        was_loud = bool(self._levels) and self._levels[-1] > LOUD * min(self._levels) + 1e-3
        quiet_s = self._now() - self._heard_at
        if not self.began.is_set() or quiet_s < (STALLED_IN_SPEECH_S if was_loud else SUPPRESSED_AFTER_S):
            return silence(0)
        count = (
            int((quiet_s - REORDER_S) / FILL_EVERY_S) * round(FILL_EVERY_S * self._codec.rate) - self._filled
        )
        made_up = self._made_up(min(count, self._codec.rate))
        self._filled += len(made_up)
        return made_up

    def _made_up(self, count: int) -> Samples:
        """The room's own hiss, since true silence would make the room seem loud when it came back."""
        if count <= 0:
            return silence(0)
        made: Samples = np.resize(_HISS[self._filled % 48_000 :], count) * min(self._levels, default=0)
        if not self._filled and len(self._last):
            echo = np.resize(np.concatenate([self._last[::-1], self._last]), count)
            made += echo * np.maximum(
                0, 1 - np.arange(count, dtype=np.float32) / (CONCEALED_S * self._codec.rate)
            )
        return made
