"""Plays what `antiphon say` says."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from antiphon.audio.pcm import CALL_RATE, Samples, silence
from antiphon.audio.resample import Resampler
from antiphon.speak.tts_stream import Caption, Packet
from antiphon_app.cli.say_files import Output
from antiphon_app.terminal.errors import DeviceError
from antiphon_app.terminal.sound.choice import choose_device, hushed_drivers, load_library
from antiphon_app.terminal.sound.hardware import playing

PACKETS_AHEAD = 10
POLL_S = 0.02
PATIENCE_S = 5.0
LAST_BLOCK_S = 0.1  # devices understate how long they hold audio


@contextmanager
def loudspeaker(wanted: str | None) -> Iterator[Output]:
    """Leaving it waits for the last word to be heard."""
    with hushed_drivers():
        try:
            library = load_library()
            device = choose_device(library.devices(), "output", wanted)
        except DeviceError as error:
            raise DeviceError(f"{error}; or save the speech with --out") from None
        queue = _Queue(device.rate)
        with playing(library, device, queue.render):
            yield queue.add
            while queue.holds_more_than(0):
                time.sleep(POLL_S)
            time.sleep(queue.delay_s + LAST_BLOCK_S)


class _Queue:
    """Only the device's thread takes from it, and a packet stays in it until all of it has been taken."""

    def __init__(self, rate: int) -> None:
        self.delay_s = 0.0
        self._resampler = Resampler(CALL_RATE, rate)
        self._packets: deque[Samples] = deque()
        self._rendered_at = time.monotonic()

    async def add(self, item: Packet | Caption) -> None:
        if isinstance(item, Packet):
            self._packets.append(self._resampler.push(item.samples))
        while self.holds_more_than(PACKETS_AHEAD):  # noqa: ASYNC110
            await asyncio.sleep(POLL_S)

    def holds_more_than(self, packets: int) -> bool:
        if time.monotonic() - self._rendered_at > PATIENCE_S:
            raise DeviceError("the loudspeaker has stopped; check it, or save the speech with --out")
        return len(self._packets) > packets

    def render(self, frames: int, delay_s: float) -> Samples:
        self._rendered_at, self.delay_s = time.monotonic(), delay_s
        block, filled = silence(frames), 0
        while self._packets and filled < frames:
            taken = self._packets[0][: frames - filled]
            block[filled : filled + len(taken)] = taken
            filled += len(taken)
            self._packets[0] = self._packets[0][len(taken) :]
            if not len(self._packets[0]):
                self._packets.popleft()
        return block
